package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/redact"
)

// What a sample shows of one difference.
const (
	maxLines = 12
	maxWidth = 160
	// lead is how much of a long text is shown ahead of its first difference.
	lead = 40
)

// textDiff returns a line for each text that is not empty, or nil if they agree.
func (c *comparison) textDiff(was, now string) []string {
	d := c.newDiff()
	d.texts(c.channel.Redactor.String(was), c.channel.Redactor.String(now))
	return d.lines
}

// bodyDiff compares JSON by value and all else by bytes. If fullSize is not 0, was is the start of a body of that size.
func (c *comparison) bodyDiff(was, now []byte, fullSize int) []string {
	if fullSize == 0 && bytes.Equal(was, now) || fullSize == len(now) && fullSize > 0 && bytes.HasPrefix(now, was) {
		return nil
	}
	size := len(now)
	was, now = c.channel.Redactor.Bytes(was), c.channel.Redactor.Bytes(now)
	masked := bytes.Contains(now, []byte(redact.Mask))
	d := c.newDiff()
	d.veiled = masked && !bytes.Contains(was, []byte(redact.Mask))
	switch {
	case fullSize > 0:
		d.texts(string(was), string(now[:min(len(now), len(was))]))
		// A placeholder does not have the length of its secret.
		if fullSize != size && !masked {
			d.lines = append(d.lines, fmt.Sprintf("- %d bytes", fullSize), fmt.Sprintf("+ %d bytes", size))
		}
	case json.Valid(was) && json.Valid(now):
		d.values("", decode(was), decode(now))
	default:
		d.texts(string(was), string(now))
	}
	return d.lines
}

func decode(valid []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(valid))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// A diff gathers the first lines of a difference.
type diff struct {
	lines []string
	// veiled hides the recorded values. The new body has a secret that is not masked in
	// the recorded one, so that may hold it in a form that this process does not know.
	veiled bool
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

// restricted reports whether either way may hold a secret in a form that masking misses.
func (c *comparison) restricted() bool {
	return c.stored.Final.FinalRestricted || c.result.Restricted || slices.ContainsFunc(c.was.visits, func(v visit) bool { return v.Restricted })
}

// public reports whether text stands in the channel's masked file, or in an unrestricted body as it was received.
func (c *comparison) public(text string) bool {
	text = strings.Trim(text, `"`)
	return strings.Contains(c.channel.Written, text) || !c.stored.Restricted && bytes.Contains(c.stored.Received.Body, []byte(text))
}

func (d *diff) hides(text string) bool { return d.public != nil && !d.public(text) }

// name returns the name of a member or of an entry, as it may be shown.
func (d *diff) name(name string) string {
	if d.hides(name) {
		return "…"
	}
	return name
}

func (d *diff) add(sign, path, text string) {
	if d.veiled && sign == "- " || d.hides(text) {
		text = notShown
	}
	if len(d.lines) < maxLines {
		d.lines = append(d.lines, sign+clip(path)+clip(text))
	} else if len(d.lines) == maxLines {
		d.lines = append(d.lines, "and more")
	}
}

func (d *diff) texts(was, now string) {
	if agree(was, now) {
		return
	}
	same := 0
	for same < min(len(was), len(now)) && was[same] == now[same] {
		same++
	}
	if start := same - lead; same > maxWidth-lead {
		for start < same && !utf8.RuneStart(was[start]) {
			start++
		}
		was, now = "…"+was[start:], "…"+now[start:]
	}
	if was != "" {
		d.add("- ", "", was)
	}
	if now != "" {
		d.add("+ ", "", now)
	}
}

// absent is the value of a member or element that one side lacks.
type absent struct{}

func (d *diff) values(path string, was, now any) {
	if len(d.lines) > maxLines {
		return
	}
	switch a := was.(type) {
	case map[string]any:
		if b, ok := now.(map[string]any); ok {
			d.objects(path, a, b)
			return
		}
	case []any:
		if b, ok := now.([]any); ok {
			for i := range max(len(a), len(b)) {
				d.values(fmt.Sprintf("%s[%d]", clip(path), i), element(a, i), element(b, i))
			}
			return
		}
	case json.Number:
		if b, ok := now.(json.Number); ok && sameNumber(a, b) {
			return
		}
	case string:
		if b, ok := now.(string); ok && agree(a, b) {
			return
		}
	default:
		if was == now {
			return
		}
	}
	d.value("- ", path, was)
	d.value("+ ", path, now)
}

func (d *diff) objects(path string, was, now map[string]any) {
	for _, name := range names(was, now) {
		d.values(clip(path)+"."+d.name(name), member(was, name), member(now, name))
	}
}

func (d *diff) value(sign, path string, value any) {
	if value == (absent{}) {
		return
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	d.add(sign, "."+strings.TrimPrefix(path, ".")+": ", strings.TrimSuffix(text.String(), "\n"))
}

func member(object map[string]any, name string) any {
	if value, ok := object[name]; ok {
		return value
	}
	return absent{}
}

func element(array []any, i int) any {
	if i < len(array) {
		return array[i]
	}
	return absent{}
}

// sameNumber takes 1.0 for 1, and tells large integers apart. Numbers of absurd length are compared as written.
func sameNumber(a, b json.Number) bool {
	const digits, bits = 100, 512
	if a == b || len(a) > digits || len(b) > digits {
		return a == b
	}
	x, _, errA := big.ParseFloat(string(a), 10, bits, big.ToNearestEven)
	y, _, errB := big.ParseFloat(string(b), 10, bits, big.ToNearestEven)
	return errA == nil && errB == nil && !x.IsInf() && x.Cmp(y) == 0
}

// agree reports whether two texts are the same, where a mask stands for any text.
func agree(a, b string) bool { return a == b || fits(a, b) || fits(b, a) }

func fits(masked, text string) bool {
	parts := strings.Split(masked, redact.Mask)
	last := len(parts) - 1
	text, ok := strings.CutPrefix(text, parts[0])
	for i := 1; ok && i < last; i++ {
		_, text, ok = strings.Cut(text, parts[i])
	}
	return ok && last > 0 && strings.HasSuffix(text, parts[last])
}

func clip(text string) string {
	if len(text) <= maxWidth {
		return text
	}
	return strings.ToValidUTF8(text[:maxWidth], "") + "…"
}
