package recording

import (
	"regexp"
	"strings"
	"unicode"
)

// Origin says what made a recording.
type Origin struct {
	Backend  string            `json:"backend"`
	Version  int               `json:"version"`
	Devices  []string          `json:"devices,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
}

// withheld stands for the value of a setting that is not safe to share.
const withheld = "(withheld)"

var (
	settingName = regexp.MustCompile(`^[NR]CCL_\w{1,64}$`)
	privateName = regexp.MustCompile(`(?i)KEY|TOKEN|SECRET|PASS|PWD|PSK|AUTH|CRED|CERT|COOKIE|SESSION|SIGNATURE|PRIVATE|USER|HOST|ADDR|UR[LI]|ENDPOINT|_ID$`)
	// Tuning values are numbers and short lists of names, never paths, addresses or long words.
	plainValue   = regexp.MustCompile(`^[\w^,:;=.+ -]{0,200}$`)
	privateValue = regexp.MustCompile(`[\w+=.-]{20}|\d+\.\d+\.\d+\.\d+|::`)
)

// Settings returns the NCCL_ and RCCL_ variables of an environment, withholding each
// value that could be a secret, a path or an address.
func Settings(environ []string) map[string]string {
	settings := make(map[string]string)
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if !settingName.MatchString(name) {
			continue
		}
		if privateName.MatchString(name) || !plainValue.MatchString(value) || privateValue.MatchString(value) {
			value = withheld
		}
		settings[name] = value
	}
	return settings
}

// printable keeps text from a file from acting on a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func (o *Origin) sanitize() {
	settings := make(map[string]string)
	for name, value := range o.Settings {
		settings[printable(name)] = printable(value)
	}
	o.Backend, o.Devices, o.Settings = printable(o.Backend), each(o.Devices, printable), settings
}
