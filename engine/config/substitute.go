package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/plaintext"
	"github.com/sluice-engine/sluice/internal/units"
)

// A text is a scalar with its ${…} filled in, in pieces that remember their origin.
type text []piece

type piece struct {
	value string
	// variable is the name that value came from, or empty if it stood in the file.
	variable string
	// secret is set if the variable's value is or holds a secret.
	secret bool
	// unset is set if value is a placeholder.
	unset bool
}

func (t text) String() string {
	var out strings.Builder
	for _, p := range t {
		out.WriteString(p.value)
	}
	return out.String()
}

func (t text) holdsSecret() bool {
	return slices.ContainsFunc(t, func(p piece) bool { return p.secret })
}

// shown names the text in a finding. A long one is not cut but left out, since
// half a secret would escape redaction.
func (t text) shown() string {
	shown := "this value"
	if value := t.String(); len(value) <= maxNameLength && !t.holdsSecret() {
		shown = strconv.Quote(value)
	}
	if i := slices.IndexFunc(t, func(p piece) bool { return p.variable != "" }); i >= 0 {
		shown += " (from " + t[i].variable + ")"
	}
	return shown
}

// maxDefaults caps how deeply ${A:-${B:-…}} may nest.
const maxDefaults = 16

var errReference = errors.New("write ${NAME}, ${NAME:-default} or ${secret:NAME}, or $${ for a literal ${")

// substitute fills in every ${…} of raw, and returns each fault that it meets.
// What it fills in is not looked at again.
func (d *decoder) substitute(raw string, depth int) (filled text, faults []error) {
	for {
		before, after, found := strings.Cut(raw, "${")
		if !found {
			return append(filled, piece{value: raw}), faults
		}
		if strings.HasSuffix(before, "$") {
			filled, raw = append(filled, piece{value: before + "{"}), after
			continue
		}
		end := closingBrace(after)
		if end < 0 || depth > maxDefaults {
			return nil, append(faults, errReference)
		}
		value, more := d.reference(after[:end], depth)
		filled, faults = append(append(filled, piece{value: before}), value...), append(faults, more...)
		raw = after[end+1:]
	}
}

func closingBrace(s string) int {
	depth := 0
	for i := range len(s) {
		switch s[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth < 0 {
				return i
			}
		}
	}
	return -1
}

// reference resolves what stands between ${ and }.
func (d *decoder) reference(inside string, depth int) (text, []error) {
	name, fallback, hasFallback := strings.Cut(inside, ":-")
	name, declared := strings.CutPrefix(name, "secret:")
	if !isVariableName(name) {
		return nil, []error{errReference}
	}
	value, set := d.Env(name)
	if declared && value == "" {
		if file, _ := d.Env(name + "_FILE"); file != "" {
			var err error
			if value, err = d.secretFile(file); err != nil && d.WithoutSecrets {
				return d.placeholder(name, true), nil
			} else if err != nil {
				return nil, []error{fmt.Errorf("the file that %s_FILE names cannot be read: %w", name, err)}
			}
			set = true
		}
	}
	switch {
	case value == "" && hasFallback:
		filled, faults := d.substitute(fallback, depth+1)
		if d.secrets.variable(name, filled.String(), declared) {
			for i := range filled {
				filled[i].secret = filled[i].value != ""
			}
		}
		return filled, faults
	case set:
		return text{{value: value, variable: name, secret: d.secrets.variable(name, value, declared)}}, nil
	case declared && d.WithoutSecrets, !declared && d.WithoutVariables:
		return d.placeholder(name, declared), nil
	case declared:
		return nil, []error{fmt.Errorf("the secret %s is not set; set the environment variable %[1]s, or %[1]s_FILE to a file that holds it", name)}
	}
	return nil, []error{fmt.Errorf("the environment variable %s is not set; set it, or write ${%[1]s:-default}", name)}
}

func (d *decoder) secretFile(name string) (string, error) {
	data, err := readPast(func() (fs.File, error) { return os.Open(name) }, d.maxFileSize())
	if err != nil {
		// The path is left out, as the variable may hold the secret itself by mistake.
		return "", withoutPath(err)
	}
	if devices.Size(len(data)) > d.maxFileSize() {
		return "", fmt.Errorf("it is larger than the limit of %s", units.FormatSize(d.maxFileSize()))
	}
	return strings.TrimSuffix(strings.TrimSuffix(plaintext.String(data), "\n"), "\r"), nil
}

func isVariableName(name string) bool {
	return name != "" && !isDigit(rune(name[0])) && madeOf(name, "_")
}

// madeOf reports whether s holds only ASCII letters, digits and the extra characters.
func madeOf(s, extra string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !isLetter(r) && !isDigit(r) && !strings.ContainsRune(extra, r) })
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
