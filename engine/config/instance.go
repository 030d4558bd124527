package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/internal/redact"
)

const (
	instancePrefix = "instance."
	secretOpening  = "${secret:"
)

// An instance is one entry of instances. One channel is made from it.
type instance struct {
	// file and line are where the entry is written.
	file  string
	line  int
	isRow bool
	// values are as written, by [instanceKey]. An empty cell and a null are left out.
	values map[string]string
	// keys are those of all the file's instances, as a reference would name them.
	keys []string
}

// instanceKey makes base_url, baseUrl and a column named "Base URL" the same key.
func instanceKey(name string) string { return normalizeKey(removeSpace(name)) }

// referenceName returns how ${instance.…} would name a key or a column.
func referenceName(name string) string { return strings.Join(strings.Fields(name), "_") }

// instanceValue resolves ${instance.KEY}. The value may contain variables and secrets.
func (s *substituter) instanceValue(r reference, depth int) (text, []error) {
	key := strings.TrimPrefix(r.name, instancePrefix)
	switch {
	case key == "" || strings.ContainsAny(key, "${}: "):
		return nil, []error{errors.New("write ${instance.KEY} or ${instance.KEY:-default}, with _ for a space in the key")}
	case s.instance == nil:
		return nil, []error{fmt.Errorf("${%s} needs the top-level key instances, and cannot be used within it", showKey(r.name))}
	case r.secret:
		return nil, []error{fmt.Errorf("write ${secret:${%s}} if the value is the name of a secret", showKey(r.name))}
	}
	raw, set := s.instance.values[instanceKey(key)]
	if set {
		s.usedKeys[key] = raw
	}
	filled, errs := s.substituteEntry(raw, depth)
	switch {
	case errs != nil:
		return nil, errs
	case filled.String() == "" && r.hasDefault:
		return s.fillDefault(key, r, depth)
	case s.onlyDefaults:
		return text{{variable: r.name}}, nil
	case !set:
		return nil, []error{s.instance.missing(key)}
	}
	looksSecret := filled.unsetVariables() == nil && s.secrets.addVariable(key, filled.String(), false)
	// A part that has its own secret marks it. Otherwise the whole value counts as one.
	isSecret := looksSecret && !filled.containsSecret()
	for i, p := range filled {
		filled[i].instanceKey = key
		filled[i].secret = p.secret || (isSecret && p.value != "")
		if p.variable == "" && p.value != "" {
			filled[i].variable = r.name
		}
	}
	return filled, nil
}

// substituteEntry fills in the value of an instance, which cannot refer to another.
func (s *substituter) substituteEntry(raw string, depth int) (text, []error) {
	if strings.Contains(strings.ReplaceAll(raw, "$${", ""), "${"+instancePrefix) {
		return nil, []error{errors.New("a value of an instance cannot contain ${instance.…}; combine the values in this setting")}
	}
	return s.substitute(raw, depth+1)
}

func (in *instance) missing(key string) error {
	isKnown := slices.ContainsFunc(in.keys, func(known string) bool { return instanceKey(known) == instanceKey(key) })
	if isKnown {
		return fmt.Errorf("the instance has no value for %s; give it one, or write ${instance.%s:-default}", quoteKey(key), showKey(key))
	}
	advice, nearest := suggest(key, in.keys)
	if in.isRow && nearest == "" {
		// If the header is missing, the keys are the first row's values, which may be secrets.
		advice = "add that column, and check that the table's first row is its header"
	}
	return fmt.Errorf("no instance has the key %s; %s", quoteKey(key), advice)
}

// variableName returns the name that a reference such as ${secret:${instance.key_name}} stands for.
func (s *substituter) variableName(raw string, depth int) (string, []error) {
	if s.instance == nil || !strings.Contains(raw, "${"+instancePrefix) {
		return raw, nil
	}
	if s.onlyDefaults {
		return "NAME", nil
	}
	// A name is not a secret, even if its key is called token.
	known := s.secrets
	filled, errs := s.substitute(raw, depth+1)
	if errs != nil {
		return "", errs
	}
	hasSecret := strings.Contains(raw, secretOpening) ||
		slices.ContainsFunc(filled, func(p piece) bool { return strings.Contains(s.usedKeys[p.instanceKey], secretOpening) })
	if hasSecret || !isVariableName(filled.String()) {
		return "", []error{errNotAName(raw)}
	}
	s.secrets = known
	return filled.String(), nil
}

// errNotAName does not quote the name that raw gives, because that may be the secret itself.
func errNotAName(raw string) error {
	return fmt.Errorf("%s must give the name of a variable that is set, such as ACME_KEY, and not its value", raw)
}

// recordCredentialKeys remembers the values of the instance that are in a credential, or that are a part of one of the
// scalar's secrets. Redaction would miss such a part. earlier counts the secrets that were known before the scalar was set.
func (d *decoder) recordCredentialKeys(n *yaml.Node, filled text, earlier int) {
	whole := filled.String()
	end := 0
	for _, p := range filled {
		start := end
		end += len(p.value)
		if p.instanceKey == "" || p.value == "" {
			continue
		}
		reachesBeyond := func(secret string) bool {
			// An occurrence in this window overlaps the piece.
			window := whole[min(start, max(0, start-len(secret)+1)):min(len(whole), max(end, end+len(secret)-1))]
			return strings.Contains(window, secret) && !strings.Contains(p.value, secret)
		}
		if d.credentials[n] || slices.ContainsFunc(d.vars.secrets[earlier:], reachesBeyond) {
			d.credentialKeys[p.instanceKey] = true
		}
	}
}

// usedValues returns the values of its instance that a channel uses, as a mapping sorted by key.
func (d *decoder) usedValues() *yaml.Node {
	mapping := emptyMapping()
	for _, key := range slices.Sorted(maps.Keys(d.vars.usedKeys)) {
		mapping.Content = append(mapping.Content,
			&yaml.Node{Kind: yaml.ScalarNode, Value: key},
			&yaml.Node{Kind: yaml.ScalarNode, Value: d.vars.usedKeys[key]})
	}
	return mapping
}

// describeInstance returns the values that a channel uses, masked, as YAML on one line.
func (d *decoder) describeInstance(redactor *redact.Redactor) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(d.vars.usedKeys)) {
		value := d.vars.usedKeys[key]
		if d.credentialKeys[key] {
			value = onlyReferences(value)
		} else {
			value = redactor.String(value)
		}
		pairs = append(pairs, key+": "+strconv.Quote(value))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

// IsInstance reports whether the channel is one entry of its file's instances.
func (c *Channel) IsInstance() bool { return c.instance != nil }

// IsNamed reports whether name is that of the channel, or is the value name of its instance.
func (c *Channel) IsNamed(name string) bool {
	return name == c.Name || (c.IsInstance() && name != "" && name == c.instance.values["name"])
}

// Origin identifies where the channel is defined. No two channels of a load have the same.
func (c *Channel) Origin() string {
	if c.IsInstance() {
		return c.File + "#" + c.Name
	}
	return c.File
}
