package cases

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// Fields are the expected values of an HL7 message, by path. The empty text also stands for a value that is absent.
type Fields map[string]string

// compareFields compares the values that want names, and ignores the others.
func (c *comparison) compareFields(at []string, subject string, want Fields, body []byte, stated string) {
	if len(want) == 0 {
		return
	}
	in, _ := formats.CharsetOf(body, stated) // for a name that is not known, it is UTF-8
	m, err := hl7.Parse(body, in)
	if err != nil {
		c.fail(at, "%s is not HL7: %v", subject, err)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		line := append(slices.Clip(at), key)
		path, err := hl7.ParsePath(key)
		if err != nil {
			c.fail(line, "%v", err)
			continue
		}
		got := jsonvalue.Text(m.Visible(path))
		if expected := c.secrets.String(want[key]); got != expected {
			change := formats.ChangeLine(jsonvalue.Difference{Path: []any{key}, Old: expected, New: got})
			c.fail(line, "%s has another value\nexpected → actual\n%s", subject, c.actual(printable(change)))
		}
	}
}

// isTypedHL7 reports whether a body is HL7 in UTF-8, as all that is written in a test file is, whatever its MSH-18 says.
func isTypedHL7(body []byte) bool {
	_, err := hl7.ParseHeader(body, charset.Charset{})
	return err == nil && utf8.Valid(body)
}

// encodeAsSender converts a typed message to the charset in which its sender would send it.
func (s *suite) encodeAsSender(m *devices.Message, isFromSource bool) {
	name := formats.Declared(m.Body())
	if isFromSource {
		name = cmp.Or(s.channels[s.channelName].SourceCharset(), name)
	}
	to, _ := charset.Lookup(name) // the loader has checked the setting, and MSH-18 gives only known names
	if encoded, err := to.Encode(m.Body()); err == nil {
		m.SetBody(slices.Concat(to.Mark(), encoded))
	} else {
		formats.SetCharset(m, "UTF-8")
	}
}

// isSameHL7 reports whether two texts are HL7 with the same segments. Their ends do not count, because a block in YAML cannot have CR.
func isSameHL7(a, b []byte) bool {
	segments := func(text []byte) []byte {
		m, err := hl7.ParseText(string(text))
		if err != nil {
			return nil
		}
		joined, _ := m.ForSending() // text needs no encoding
		return joined
	}
	first := segments(a)
	return first != nil && bytes.Equal(first, segments(b))
}
