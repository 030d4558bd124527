package config

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// A document is the YAML of one file. It parses the file, and finds keys and positions in it.
// It knows nothing about channels.
type document struct {
	findings *reporter
	maxSize  devices.Size
	// data is the content of the file.
	data []byte
	// lines caches the decoded text for [document.line].
	lines [][]rune
	// entriesByKey caches the entries of the mappings for [document.find].
	entriesByKey map[*yaml.Node]map[string]entry
}

func newDocument(findings *reporter, maxSize devices.Size) *document {
	return &document{findings: findings, maxSize: maxSize, entriesByKey: map[*yaml.Node]map[string]entry{}}
}

// The findings for a file that has more than one YAML document.
const (
	oneChannelPerFile  = "a file contains one channel; move this document to a file of its own"
	oneTestListPerFile = "a file contains one list of tests; move these tests into it"
)

// parse returns the root of the file's first YAML document, or nil if the file is empty. Each
// further document is reported with the text extraDocument. If ok is false, the file cannot be
// used and a finding says why.
func (d *document) parse(data []byte, extraDocument string) (root *yaml.Node, ok bool) {
	if devices.Size(len(data)) > d.maxSize {
		d.findings.reportFile("the file is larger than the limit of %s", units.FormatSize(d.maxSize))
		return nil, false
	}
	d.data = data
	stream, err := yaml.NewLoader(bytes.NewReader(data))
	for err == nil {
		var next yaml.Node
		err = stream.Load(&next)
		if err != nil || len(next.Content) == 0 || isNull(next.Content[0]) {
			continue
		}
		if root == nil {
			root = next.Content[0]
		} else {
			d.findings.report(&next, nil, "%s", extraDocument)
		}
	}
	if !errors.Is(err, io.EOF) {
		d.findings.add(d.syntaxFinding(err))
		return nil, false
	}
	if root == nil {
		return nil, true
	}
	return root, d.checkAliases(root)
}

// expect reports whether n is of the given kind, and rejects the setting at p if it is not.
// The finding does not quote n, which may be a password that nothing marks as a secret.
func (d *document) expect(n *yaml.Node, p path, kind yaml.Kind, wanted string) bool {
	if n.Kind == kind {
		return true
	}
	got := "a single value"
	switch {
	case n.Kind == yaml.MappingNode:
		got = "a mapping"
	case n.Kind == yaml.SequenceNode:
		got = "a list"
	case isNull(n):
		got = "nothing"
	}
	d.findings.reject(n, p, "expected %s, but found %s", wanted, got)
	return false
}
