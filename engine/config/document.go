package config

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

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
		d.findings = append(d.findings, syntaxFinding(d.file, data, err))
		return nil, false
	}
	return root, root == nil || d.boundAliases(root)
}

func syntaxFinding(file string, data []byte, err error) Finding {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fileFinding(file, "invalid YAML: %v", err)
	}
	if syntax.Stage == yaml.ReaderStage {
		// The reader knows an offset only.
		before := data[:min(syntax.Mark.Index, len(data))]
		line := bytes.TrimPrefix(before[bytes.LastIndexByte(before, '\n')+1:], []byte("\uFEFF"))
		return Finding{file, bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(line) + 1,
			"this is a control character, or is not UTF-8; remove it, or save the file as UTF-8"}
	}
	mark := syntax.Mark
	advice, atStart := syntaxAdvice(syntax.ContextMsg + ": " + syntax.Message)
	if atStart {
		mark = syntax.ContextMark
	}
	if advice == "" {
		advice = syntax.Message
	}
	return Finding{file, max(mark.Line, 1), max(mark.Column, 1), "invalid YAML: " + advice}
}

// syntaxAdvice rewords the parser's commonest complaints. atStart is set if the
// mistake lies where the construct began, not where the parser noticed it.
func syntaxAdvice(complaint string) (advice string, atStart bool) {
	has := func(part string) bool { return strings.Contains(complaint, part) }
	const quoteIt = "put the whole value in single quotes"
	switch {
	case has("tab character"):
		return "indent with spaces, not tabs", false
	case has("cannot start any token"):
		return "indent with spaces, not tabs; or, if a value begins with @, % or `, " + quoteIt, false
	case has("mapping values are not allowed"):
		return `this ":" cannot begin a mapping; check the indentation, or, if it is part of jq or text, ` + quoteIt, false
	case has("expected key"), has("expected '-' indicator"), has("expected <document start>"):
		return "check the indentation; or, if this is jq or a {{ }} template that begins with {, [ or a quote, " + quoteIt, false
	case has("expected ',' or"):
		return "a comma or a closing bracket is missing; or, if this is jq, a {{ }} template or a ${NAME} among brackets, " + quoteIt, false
	case has("block scalar") && has("expected comment or line break"):
		return "| and > begin a block on the next line; if this is jq, " + quoteIt, true
	case has("quoted scalar") && has("escape"):
		return "a backslash between double quotes begins an escape; use single quotes instead", false
	case has("quoted scalar"):
		return "this quote is never closed", true
	case has("could not find expected ':'"):
		return `write "key: value", with a space after the colon`, true
	case has("unknown anchor"):
		// The name is left out, as it may be a password that begins with a star.
		return "no anchor above has this name; if the * is part of the value, " + quoteIt, false
	case has("max depth"):
		return "it is nested too deeply", false
	}
	return "", false
}
