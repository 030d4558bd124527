package replay

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
)

// The limits on what a sample shows of one difference.
const (
	maxLines = 12
	maxWidth = 160
	// contextBytes is how much of a long text is shown before its first difference.
	contextBytes = 40
)

// textDiff returns a line for each text that is not empty, or nil if they agree.
func (c *comparison) textDiff(was, now string) []string {
	d := c.newDiff()
	d.texts(c.channel.Redactor.String(was), c.channel.Redactor.String(now))
	return d.lines
}

// bodyDiff compares JSON by value and all else by bytes. If fullSize is not 0, was is the start of a body of that size.
func (c *comparison) bodyDiff(was, now []byte, fullSize int) []string {
	identical := fullSize == 0 && bytes.Equal(was, now)
	sameStartAndSize := fullSize > 0 && fullSize == len(now) && bytes.HasPrefix(now, was)
	if identical || sameStartAndSize {
		return nil
	}
	size := len(now)
	was = c.channel.Redactor.Bytes(was)
	now = c.channel.Redactor.Bytes(now)
	masked := bytes.Contains(now, []byte(redact.Mask))
	d := c.newDiff()
	d.hideRecorded = masked && !bytes.Contains(was, []byte(redact.Mask))
	if fullSize > 0 {
		d.texts(string(was), string(now[:min(len(now), len(was))]))
		// A placeholder does not have the length of its secret.
		if fullSize != size && !masked {
			d.lines = append(d.lines, fmt.Sprintf("- %d bytes", fullSize), fmt.Sprintf("+ %d bytes", size))
		}
		return d.lines
	}
	charset := record.DecodeMeta(c.stored.Meta)[devices.CharsetEntry].Data
	wasText := readable(was, charset)
	nowText := readable(now, charset)
	sameEncoding := bytes.Equal(was, wasText) == bytes.Equal(now, nowText)
	fields, hasFields := formats.Compare(wasText, nowText, false)
	if hasFields {
		d.values(fields)
	}
	switch {
	case d.lines != nil, hasFields && fields.Format.ByValue && sameEncoding:
	case bytes.Equal(wasText, nowText):
		d.texts(string(was), string(now))
	default:
		d.texts(string(wasText), string(nowText))
	}
	return d.lines
}

// readable returns a body's text. The charset of the body as received applies only if it is not text by itself.
func readable(body []byte, received string) []byte {
	if utf8.Valid(body) && utf8.RuneCount(body) < len(body) {
		return formats.TextOrBytes(body, "UTF-8") // a device has edited it, so its declaration may be outdated
	}
	if text, err := formats.Decode(body, ""); err == nil {
		return text
	}
	return formats.TextOrBytes(body, received)
}

// A diff gathers the first lines of a difference.
type diff struct {
	lines []string
	// hideRecorded hides the recorded values. It is set if the new body has a masked secret and the recorded body
	// has none. The recorded body may then contain the secret with a value that this process does not know.
	hideRecorded bool
	// public reports whether a name or a value may be shown. It is nil if all may.
	public func(text string) bool
}

const notShown = "(not shown, since it may hold a secret)"

func (c *comparison) newDiff() diff {
	if !c.restricted() {
		return diff{}
	}
	return diff{public: c.public}
}

// restricted reports whether either path may contain a secret in a form that masking misses.
func (c *comparison) restricted() bool {
	return c.stored.FinalRestricted || c.result.Restricted || slices.ContainsFunc(c.was.visits, func(v visit) bool { return v.Restricted })
}

// public reports whether text appears in the channel's masked file, or in an unrestricted body as it was received.
func (c *comparison) public(text string) bool {
	text = strings.Trim(text, `"`)
	if strings.Contains(c.channel.MaskedText, text) {
		return true
	}
	return !c.stored.Restricted && bytes.Contains(c.stored.Body, []byte(text))
}

func (d *diff) hides(text string) bool { return d.public != nil && !d.public(text) }

// name returns the name of a member or of an entry, as it may be shown.
func (d *diff) name(name string) string {
	if d.hides(name) {
		return "…"
	}
	return name
}

func (d *diff) add(sign, label, text string) {
	recorded := sign == "- "
	if (recorded && d.hideRecorded) || d.hides(text) {
		text = notShown
	}
	d.addLine(sign + truncate(label) + truncate(text))
}

// change adds one line for a difference between plain texts.
func (d *diff) change(found jsonvalue.Difference) {
	if text, isText := found.Old.(string); isText && (d.hideRecorded || d.hides(text)) {
		found.Old = notShown
	}
	if text, isText := found.New.(string); isText && d.hides(text) {
		found.New = notShown
	}
	d.addLine(formats.ChangeLine(found))
}

func (d *diff) addLine(line string) {
	if len(d.lines) < maxLines {
		d.lines = append(d.lines, line)
	} else if len(d.lines) == maxLines {
		d.lines = append(d.lines, "and more")
	}
}

func (d *diff) texts(was, now string) {
	if jsonvalue.TextsMatch(was, now) {
		return
	}
	same := 0
	for same < min(len(was), len(now)) && was[same] == now[same] {
		same++
	}
	if same > maxWidth-contextBytes {
		start := same - contextBytes
		for start < same && !utf8.RuneStart(was[start]) {
			start++
		}
		was = "…" + was[start:]
		now = "…" + now[start:]
	}
	if was != "" {
		d.add("- ", "", was)
	}
	if now != "" {
		d.add("+ ", "", now)
	}
}

// values adds the lines for each field that differs, until the diff is full.
func (d *diff) values(fields formats.Comparison) {
	for found := range fields.Differences {
		if len(d.lines) > maxLines {
			return
		}
		if fields.HasPlainValues() {
			d.change(found)
			continue
		}
		for i, step := range found.Path {
			if name, isName := step.(string); isName {
				found.Path[i] = truncate(d.name(name))
			}
		}
		label := fields.Format.Path(found.Path) + ": "
		d.value("- ", label, found.Old)
		d.value("+ ", label, found.New)
	}
}

func (d *diff) value(sign, label string, value any) {
	if _, absent := value.(jsonvalue.Absent); !absent {
		d.add(sign, label, jsonvalue.Compact(value))
	}
}

func truncate(text string) string {
	if len(text) <= maxWidth {
		return text
	}
	return strings.ToValidUTF8(text[:maxWidth], "") + "…"
}
