package config

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// document returns the file's one YAML document, which is nil if the file is
// empty. ok is false if a finding says why it cannot be read.
func (d *decoder) document(data []byte) (root *yaml.Node, ok bool) {
	if limit := d.maxFileSize(); devices.Size(len(data)) > limit {
		d.findings = append(d.findings, fileFinding(d.file, "the file is larger than the limit of %s", units.FormatSize(limit)))
		return nil, false
	}
	d.data = data
	stream, err := yaml.NewLoader(bytes.NewReader(data))
	for err == nil {
		var document yaml.Node
		if err = stream.Load(&document); err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		switch {
		case root == nil:
			root = document.Content[0]
		case d.inTestFile:
			d.report(&document, nil, "a file holds one list of tests; move these into it")
		default:
			d.report(&document, nil, "a file holds one channel; move this document to a file of its own")
		}
	}
	if !errors.Is(err, io.EOF) {
		d.findings = append(d.findings, d.syntaxFinding(err))
		return nil, false
	}
	return root, root == nil || d.boundAliases(root)
}
