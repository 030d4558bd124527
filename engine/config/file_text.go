package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A fileText is a channel file without its list of instances. One instance's text
// and version then do not depend on the others, and never show their values.
type fileText struct {
	// before is the whole file, unless the file has the list. Then after is what follows the list.
	before, after section
	// listKey is the key of the list as it is written, with its anchor. It is empty if the file does not have the list.
	listKey string
	digest  [sha256.Size]byte
	// instanceValues are the values under x- keys that only instances use. Any of them may be a secret of another instance.
	instanceValues map[*yaml.Node]bool
}

// A section is a part of a file's text, with the top-level keys and values in it.
type section struct {
	start cursor
	root  *yaml.Node
}

// newFileText divides a file. instances is the value of that key, or nil.
func newFileText(data []byte, root, instances *yaml.Node) fileText {
	text := plainText(data)
	t := fileText{before: section{cursor{text: text, line: 1, column: 1}, root}, digest: sha256.Sum256(data)}
	i := slices.Index(root.Content, instances)
	if i < 1 || instances.Kind != yaml.SequenceNode {
		return t
	}
	t.instanceValues = valuesOnlyFor(instances, root)
	key := root.Content[i-1]
	t.listKey = key.Value + ":"
	if instances.Anchor != "" {
		t.listKey += " &" + instances.Anchor
	}
	at := t.before.start
	t.before.start.text = text[:at.seek(key.Line, key.Column)]
	t.before.root = &yaml.Node{Kind: yaml.MappingNode, Content: root.Content[:i-1]}
	if rest := root.Content[i+1:]; len(rest) > 0 {
		offset := at.seek(rest[0].Line, rest[0].Column)
		t.after.start = cursor{text: text[offset:], line: rest[0].Line, column: rest[0].Column}
		t.after.root = &yaml.Node{Kind: yaml.MappingNode, Content: rest}
	}
	t.digest = sha256.Sum256(fmt.Appendf(nil, "%q %q", t.before.start.text, t.after.start.text))
	return t
}

// valuesOnlyFor returns the scalars that the list reaches through aliases, and that no setting of the file does.
func valuesOnlyFor(list, root *yaml.Node) map[*yaml.Node]bool {
	reached := map[*yaml.Node]bool{}
	addReached(list, reached)
	bySettings := map[*yaml.Node]bool{}
	for i := 0; i+1 < len(root.Content); i += 2 {
		if value := root.Content[i+1]; !isFreeKey(root.Content[i].Value) && resolve(value) != list {
			addReached(value, bySettings)
		}
	}
	maps.DeleteFunc(reached, func(n *yaml.Node, _ bool) bool { return n.Kind != yaml.ScalarNode || bySettings[n] })
	return reached
}

// addReached adds a node and the values within it, also through aliases. It leaves out keys.
func addReached(n *yaml.Node, reached map[*yaml.Node]bool) {
	n = resolve(n)
	if reached[n] {
		return
	}
	reached[n] = true
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode || i%2 == 1 {
			addReached(child, reached)
		}
	}
}

// maskedText returns the channel's [Channel.MaskedText].
func (f *channelFile) maskedText() string {
	d := f.decoder
	t := f.text
	redactor := fileRedactor(d.vars.secrets, f.instance != nil, t.before, t.after, section{root: d.usedValues()})
	for n := range t.instanceValues {
		d.credentials[n] = true
	}
	text := maskSection(t.before, redactor, d.credentials)
	var notes string
	switch {
	case t.listKey != "":
		text += fmt.Sprintf("%s [%s]  # the values that this channel uses\n", t.listKey, d.describeInstance(redactor))
		text += maskSection(t.after, redactor, d.credentials)
	case f.instance != nil:
		notes = fmt.Sprintf("# Loaded with the instance %s.\n", d.describeInstance(redactor))
	}
	notes += f.describeScopeFiles()
	if notes == "" {
		return text
	}
	return strings.TrimRight(text, "\n") + "\n\n" + notes
}

// inputDigest returns the channel's [Channel.InputDigest].
func (f *channelFile) inputDigest() [sha256.Size]byte {
	inputs := fmt.Appendf(nil, "%x %q %q", f.text.digest, f.decoder.values, f.decoder.vars.usedKeys)
	for _, file := range f.scopeFiles {
		inputs = append(inputs, file.content.digest[:]...)
	}
	return sha256.Sum256(inputs)
}
