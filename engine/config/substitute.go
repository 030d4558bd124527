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
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/units"
)

// A substituter replaces ${…} with variables, secrets and the values of an instance. It collects the secrets of one file.
type substituter struct {
	env         func(name string) (string, bool)
	maxFileSize devices.Size
	// withoutSecrets and withoutVariables are as in [Loader].
	withoutSecrets   bool
	withoutVariables bool
	secrets          secrets
	// instance is nil unless the file has instances. usedKeys are its values that have been used, as they are written.
	instance *instance
	usedKeys map[string]string
	// onlyDefaults makes each value of the instance empty, and the name of each variable that depends on one valid.
	onlyDefaults bool
}

func (l Loader) newSubstituter() *substituter {
	s := &substituter{
		env:              l.Env,
		maxFileSize:      l.maxFileSize(),
		withoutSecrets:   l.WithoutSecrets,
		withoutVariables: l.WithoutVariables,
		usedKeys:         map[string]string{},
	}
	if s.env == nil {
		s.env = os.LookupEnv
	}
	return s
}

// A text is a scalar after substitution, split into pieces by where each came from.
type text []piece

type piece struct {
	value string
	// variable is the name that value came from, or empty if value is written in the file.
	variable string
	// instanceKey is set if value is part of the instance's value with this key.
	instanceKey string
	// secret is set if the variable's value is or contains a secret.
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

func (t text) containsSecret() bool {
	return slices.ContainsFunc(t, func(p piece) bool { return p.secret })
}

// withSecretsAs returns a copy of t in which each secret is replaced by value.
func (t text) withSecretsAs(value string) text {
	t = slices.Clone(t)
	for i, p := range t {
		if p.secret {
			t[i].value = value
		}
	}
	return t
}

// describe returns the text as a finding quotes it. A long text is left out and not
// truncated, because redaction would miss half a secret.
func (t text) describe() string {
	shown := "this value"
	if value := t.String(); len(value) <= maxNameLength && !t.containsSecret() {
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

// substitute replaces every ${…} in raw, and returns all the errors that it finds. The value
// of a variable is not searched for further ${…}. depth counts the enclosing defaults.
func (s *substituter) substitute(raw string, depth int) (filled text, errs []error) {
	for {
		before, after, found := strings.Cut(raw, "${")
		if !found {
			return append(filled, piece{value: raw}), errs
		}
		if strings.HasSuffix(before, "$") {
			filled = append(filled, piece{value: before + "{"})
			raw = after
			continue
		}
		end := closingBrace(after)
		if end < 0 || depth > maxDefaults {
			return nil, append(errs, errReference)
		}
		value, referenceErrs := s.resolve(parseReference(after[:end]), depth)
		filled = append(filled, piece{value: before})
		filled = append(filled, value...)
		errs = append(errs, referenceErrs...)
		raw = after[end+1:]
	}
}

// closingBrace returns the index of the first } in s that has no matching {, or -1.
func closingBrace(s string) int {
	depth := 0
	for i := range len(s) {
		switch s[i] {
		case '{':
			depth++
		case '}':
			depth--
			if depth < 0 {
				return i
			}
		}
	}
	return -1
}

// A reference is the text between ${ and }.
type reference struct {
	// name may contain references to the instance.
	name, defaultText  string
	secret, hasDefault bool
}

func parseReference(inside string) reference {
	var r reference
	r.name, r.defaultText, r.hasDefault = cutDefault(inside)
	r.name, r.secret = strings.CutPrefix(r.name, "secret:")
	return r
}

// cutDefault divides a reference at the first :- that is outside of braces.
func cutDefault(inside string) (name, defaultText string, found bool) {
	depth := 0
	for i := range len(inside) {
		switch {
		case inside[i] == '{':
			depth++
		case inside[i] == '}':
			depth--
		case depth == 0 && strings.HasPrefix(inside[i:], ":-"):
			return inside[:i], inside[i+2:], true
		}
	}
	return inside, "", false
}

func (s *substituter) resolve(r reference, depth int) (text, []error) {
	if strings.HasPrefix(r.name, instancePrefix) {
		return s.instanceValue(r, depth)
	}
	name, errs := s.variableName(r.name, depth)
	if errs != nil {
		return nil, errs
	}
	if !isVariableName(name) {
		return nil, []error{errReference}
	}
	value, set, err := s.lookup(name, r.secret)
	switch {
	case err != nil && s.withoutSecrets:
		return s.placeholder(name, true), nil
	case err != nil:
		return nil, []error{err}
	case value == "" && r.hasDefault:
		return s.fillDefault(name, r, depth)
	case set:
		isSecret := s.secrets.addVariable(name, value, r.secret)
		return text{{value: value, variable: name, secret: isSecret}}, nil
	case r.secret && s.withoutSecrets, !r.secret && s.withoutVariables:
		return s.placeholder(name, r.secret), nil
	case name != r.name && looksRandom(name) && name != strings.ToUpper(name):
		return nil, []error{errNotAName(r.name)}
	case r.secret:
		return nil, []error{fmt.Errorf("the secret %s is not set; set the environment variable %[1]s, or %[1]s_FILE to a file that holds it", name)}
	}
	return nil, []error{fmt.Errorf("the environment variable %s is not set; set it, or write ${%[1]s:-default}", name)}
}

// fillDefault returns the default of a reference. name decides whether it looks like a secret.
func (s *substituter) fillDefault(name string, r reference, depth int) (text, []error) {
	filled, errs := s.substitute(r.defaultText, depth+1)
	isSecret := s.secrets.addVariable(name, filled.String(), r.secret)
	if isSecret {
		for i := range filled {
			filled[i].secret = filled[i].value != ""
		}
	}
	return filled, errs
}

// lookup returns the value of a variable. A secret that is empty or unset is read from
// the file that NAME_FILE names, if any. Only reading that file can fail.
func (s *substituter) lookup(name string, secret bool) (value string, set bool, err error) {
	value, set = s.env(name)
	if !secret || value != "" {
		return value, set, nil
	}
	file, _ := s.env(name + "_FILE")
	if file == "" {
		return value, set, nil
	}
	value, err = s.readSecretFile(file)
	if err != nil {
		return "", false, fmt.Errorf("the file that %s_FILE names cannot be read: %w", name, err)
	}
	return value, true, nil
}

func (s *substituter) readSecretFile(name string) (string, error) {
	data, err := readLimited(func() (fs.File, error) { return os.Open(name) }, s.maxFileSize)
	if err != nil {
		// The path is left out, because the variable may be set to the secret itself by mistake.
		return "", withoutPath(err)
	}
	if devices.Size(len(data)) > s.maxFileSize {
		return "", fmt.Errorf("it is larger than the limit of %s", units.FormatSize(s.maxFileSize))
	}
	value := strings.TrimSuffix(string(formats.TextOrBytes(data, "")), "\n")
	return strings.TrimSuffix(value, "\r"), nil
}

func isVariableName(name string) bool {
	return name != "" && !isDigit(rune(name[0])) && hasOnly(name, "_")
}

// hasOnly reports whether s contains only ASCII letters, digits and the extra characters.
func hasOnly(s, extra string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !isLetter(r) && !isDigit(r) && !strings.ContainsRune(extra, r) })
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
