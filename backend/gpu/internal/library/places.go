package library

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

const (
	ncclFile  = "libnccl.so.2"
	rcclFile  = "librccl.so.1"
	cudaFile  = "libcuda.so.1"
	nixDriver = "/run/opengl-driver/lib"
)

var hipFiles = []string{"libamdhip64.so.7", "libamdhip64.so.6"}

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
	if path != "" {
		return placeList{{Source: "Options.Library", Name: path, named: true}}
	}
	if path = os.Getenv("NCCL_LIBRARY"); path != "" {
		return placeList{{Source: "NCCL_LIBRARY", Name: path, named: true}}
	}
	p := placeList{{Source: "the process's own symbols"}}
	p.addSonames(ncclFile, rcclFile)
	p.addROCm(rcclFile)
	p.addPrefix("CONDA_PREFIX", ncclFile, rcclFile)
	p.addWheels("nvidia/nccl/lib", ncclFile)
	p.addWheels("_rocm_sdk_libraries*/lib", rcclFile)
	p.add("Nix's driver path", nixDriver, ncclFile, rcclFile)
	return p
}

func devicePlaces(l *Library, path string) placeList {
	if path != "" {
		return placeList{{Source: "Options.DeviceLibrary", Name: path, named: true}}
	}
	// The two libraries must use one copy of the device library.
	p := placeList{{Source: fmt.Sprintf("the symbols that %s sees", l.Name())}}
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
