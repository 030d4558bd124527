package config

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// omittedItem replaces an item of a list that is not to be decoded. The item keeps its index, and gets the zero value.
var omittedItem = new(yaml.Node)

// UsesInstance reports whether the file has a ${instance.…}.
func (f *TestFile) UsesInstance() bool {
	return f.decoded && strings.Contains(plainText(f.decoder.doc.data), "${"+instancePrefix)
}

// ForInstance decodes the file again, into target, with each ${instance.…} filled in for a channel that l has
// loaded. A secret in a value is masked. A test is left as the zero value unless applies accepts its index.
func (l Loader) ForInstance(f *TestFile, c *Channel, applies func(test int) bool, target any) *TestFile {
	d := l.newDecoder(f.decoder.findings.file)
	d.inTestFile = true
	d.doc.data = f.decoder.doc.data
	d.vars.instance = c.instance
	filler := testFiller{decoder: d, channel: c, applies: applies}
	if tests, ok := d.doc.find(f.root, "tests"); ok {
		filler.tests = tests.value
	}
	root := *f.root
	root.Content = nil
	for _, e := range d.doc.entries(f.root) {
		if e.key.Value == "tests" {
			e.value = filler.copyOf(e.value)
		}
		root.Content = append(root.Content, e.key, e.value)
	}
	// The values are masked already, and a finding must be the same for each instance.
	d.vars.secrets = nil
	if d.findings.count() == 0 {
		d.decodeRoot(&root, target)
	}
	return &TestFile{decoder: d, root: &root, channel: c, decoded: true}
}

// A testFiller fills in the tests of a file for one instance.
type testFiller struct {
	*decoder
	channel *Channel
	// tests is the list of tests.
	tests   *yaml.Node
	applies func(test int) bool
}

// copyOf returns a copy of n with its aliases resolved, and its keys and values filled in.
func (t testFiller) copyOf(n *yaml.Node) *yaml.Node {
	n = resolve(n)
	copied := *n
	copied.Content = nil
	copied.Value = t.fill(n)
	for i, child := range n.Content {
		if n == t.tests && n.Kind == yaml.SequenceNode && !t.applies(i) {
			copied.Content = append(copied.Content, omittedItem)
		} else {
			copied.Content = append(copied.Content, t.copyOf(child))
		}
	}
	return &copied
}

// fill replaces only the references to the instance, because a test's bodies may contain any other ${.
func (t testFiller) fill(n *yaml.Node) string {
	const opening = "${" + instancePrefix
	var out strings.Builder
	rest := n.Value
	for {
		before, after, found := strings.Cut(rest, opening)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		rest = after
		if strings.HasSuffix(before, "$") {
			out.WriteString(opening[1:])
			continue
		}
		end := closingBrace(after)
		if end < 0 {
			t.findings.report(n, nil, "write ${instance.KEY}, or $${instance. for those characters themselves")
			return n.Value
		}
		filled, errs := t.vars.substitute(opening+after[:end+1], 0)
		for _, err := range errs {
			t.findings.report(n, nil, "%v", err)
		}
		out.WriteString(t.channel.Redactor.String(filled.String()))
		rest = after[end+1:]
	}
}

// MergeFindings returns the findings of one test file, given its version for each instance. A mistake that they all have is given once.
func MergeFindings(versions []*TestFile) Findings {
	decoded := make([]decodedChannel, len(versions))
	for i, version := range versions {
		decoded[i] = decodedChannel{version.decoder, version.channel}
	}
	return mergeFindings(decoded)
}
