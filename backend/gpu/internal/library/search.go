package library

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// Attempt is one place where a library was looked for.
type Attempt struct {
	// Source says why the place was tried, such as "NCCL_LIBRARY".
	Source string
	// Name is a path or a soname, and is empty for symbols that are loaded already.
	Name string
	// Failure says why it was of no use, and is empty if it loaded.
	Failure string
	// Named is set if the user chose the file.
	Named bool
}

const (
	ncclFile  = "libnccl.so.2"
	rcclFile  = "librccl.so.1"
	cudaFile  = "libcuda.so.1"
	nixDriver = "/run/opengl-driver/lib"
)

var hipFiles = []string{"libamdhip64.so.7", "libamdhip64.so.6"}

// Search is the outcome of looking for the libraries.
type Search struct {
	Attempts []Attempt
	// Library is the best that was found, or nil. It is usable if Err is nil.
	Library *Library
	Err     error
}

// Find looks for a collective library and its device library. Either path may be empty.
func Find(path, devicePath string) Search {
	var s Search
	if s.Err = native.Available(); s.Err != nil {
		return s
	}
	s.Err = fmt.Errorf("found neither NCCL (%s) nor RCCL (%s)", ncclFile, rcclFile)
	for _, place := range places(path) {
		// If one vendor has no device here, only the other's library can help.
		if s.Library != nil && filepath.Base(place.Name) != otherVendors(s.Library) {
			continue
		}
		var l *Library
		if !s.try(place, func(name string) (err error) { l, err = Load(name); return err }) {
			continue
		}
		err := s.findDevices(l, devicePath)
		last := err == nil || s.Library != nil || place.Named
		if err == nil || s.Library == nil {
			s.Library, s.Err = l, err
		}
		if last {
			break
		}
	}
	return s
}

func otherVendors(l *Library) string {
	if l.RCCL {
		return ncclFile
	}
	return rcclFile
}

func (s *Search) try(place Attempt, load func(name string) error) bool {
	err := load(place.Name)
	if err != nil {
		place.Failure = err.Error()
	}
	s.Attempts = append(s.Attempts, place)
	return err == nil
}

func (s *Search) findDevices(l *Library, devicePath string) error {
	for _, place := range devicePlaces(l, devicePath) {
		if !s.try(place, l.LoadDeviceLibrary) {
			continue
		}
		if err := l.ListDevices(); err != nil {
			return fmt.Errorf("loaded %v, but %s has no usable device: %w", l, l.DevicePath, err)
		}
		return nil
	}
	if l.RCCL {
		return fmt.Errorf("loaded %v, but found no HIP runtime (libamdhip64.so)", l)
	}
	return fmt.Errorf("loaded %v, but found no NVIDIA driver (%s)", l, cudaFile)
}

type placeList []Attempt

// add adds each file in dir, unless dir is empty or the file is listed already.
func (p *placeList) add(source, dir string, files ...string) {
	for _, file := range files {
		name := filepath.Join(dir, file)
		if dir != "" && !slices.ContainsFunc(*p, func(a Attempt) bool { return a.Name == name }) {
			*p = append(*p, Attempt{Source: source, Name: name})
		}
	}
}

func (p *placeList) addNamed(source, path string) {
	if path != "" {
		*p = append(*p, Attempt{Source: source, Name: path, Named: true})
	}
}

func (p *placeList) addSonames(files ...string) {
	for _, file := range files {
		*p = append(*p, Attempt{Source: "the loader's path", Name: file})
	}
}

// addPrefix adds files in the lib directory of the prefix that a variable names.
func (p *placeList) addPrefix(variable string, files ...string) {
	if prefix := os.Getenv(variable); prefix != "" {
		p.add(variable, filepath.Join(prefix, "lib"), files...)
	}
}

func (p *placeList) addROCm(files ...string) {
	p.addPrefix("ROCM_PATH", files...)
	p.addPrefix("HIP_PATH", files...)
	p.add("ROCm's default place", "/opt/rocm/lib", files...)
}

// addWheels adds files in the directories that match a pattern in Python's site-packages.
func (p *placeList) addWheels(pattern string, files ...string) {
	home, _ := os.UserHomeDir() // without one, there are no user's packages
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"), filepath.Join(cmp.Or(home, "/"), ".local"), "/usr/local", "/usr"}
	if python, err := exec.LookPath("python3"); err == nil { // an environment that is only on PATH
		if prefix := filepath.Dir(filepath.Dir(python)); !slices.Contains(prefixes, prefix) {
			prefixes = append(prefixes, prefix)
		}
	}
	for _, prefix := range prefixes {
		if prefix == "" {
			continue
		}
		for _, dir := range glob(prefix, "lib*/python3*/*-packages/"+pattern) {
			p.add("a pip wheel", dir, files...)
		}
	}
}

func places(path string) placeList {
	var p placeList
	p.addNamed("Options.Library", path)
	p.addNamed("NCCL_LIBRARY", os.Getenv("NCCL_LIBRARY"))
	p = append(p, Attempt{Source: "the process's own symbols"})
	p.addSonames(ncclFile, rcclFile)
	p.addROCm(rcclFile)
	p.addPrefix("CONDA_PREFIX", ncclFile, rcclFile)
	p.addWheels("nvidia/nccl/lib", ncclFile)
	p.addWheels("_rocm_sdk_libraries*/lib", rcclFile)
	p.add("Nix's driver path", nixDriver, ncclFile, rcclFile)
	return p
}

func devicePlaces(l *Library, path string) placeList {
	var p placeList
	p.addNamed("Options.DeviceLibrary", path)
	// The two libraries must use one copy of the device library.
	p = append(p, Attempt{Source: fmt.Sprintf("the symbols that %s sees", l.Name())})
	if !l.RCCL {
		p.addSonames(cudaFile)
		p.add("WSL's driver path", "/usr/lib/wsl/lib", cudaFile)
		p.add("Nix's driver path", nixDriver, cudaFile)
		return p
	}
	p.add("beside RCCL", filepath.Dir(l.Path), hipFiles...)
	p.addSonames(hipFiles...)
	p.addROCm(hipFiles...)
	p.addPrefix("CONDA_PREFIX", hipFiles...)
	p.addWheels("_rocm_sdk_core/lib", hipFiles...)
	p.add("Nix's driver path", nixDriver, hipFiles...)
	return p
}

// glob returns the paths below dir that match a pattern. Dir itself is no pattern.
func glob(dir, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are valid
	for i, match := range matches {
		matches[i] = filepath.Join(dir, match)
	}
	return matches
}
