package archive

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
)

// linesWriter writes JSON Lines. Its buffer keeps the first error, so only the last write of a line is checked.
type linesWriter struct {
	out     *bufio.Writer
	escaper *strings.Replacer
	closing Closing
}

// NewLines returns a writer of the JSON Lines that a [Reader] reads.
func NewLines(w io.Writer, channel, queue string, at time.Time) Writer {
	l := &linesWriter{
		out:     bufio.NewWriterSize(w, bufferSize),
		escaper: strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`),
	}
	_, _ = l.out.Write(encode(opening{Version: Version, Channel: channel, Queue: queue, ExportedAt: at.UTC().Truncate(time.Second)}))
	return l
}

// encode returns a line.
func encode(object any) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object) // this package's types always encode
	return line.Bytes()
}

// Write passes the body on in pieces, since a copy of it may be large.
func (l *linesWriter) Write(r *Record) error {
	h := head{r.Details, make(map[string]value, len(r.Meta))}
	for name, v := range r.Meta {
		if v.Type == devices.TypeBinary || !utf8.ValidString(v.Data) {
			h.Metadata[name] = value{Type: v.Type, Label: v.Label, Base64: new(base64.StdEncoding.EncodeToString([]byte(v.Data)))}
		} else {
			h.Metadata[name] = value{Type: v.Type, Label: v.Label, Value: &v.Data}
		}
	}
	l.closing.Messages++
	if r.Withheld {
		l.closing.Withheld++
	}
	if r.Erased || r.Withheld {
		_, err := l.out.Write(encode(h))
		return err
	}
	_, _ = l.out.Write(bytes.TrimSuffix(encode(h), []byte("}\n")))
	if readable(r.Body) {
		_, _ = l.out.WriteString(`,"body":"`)
		for piece := range slices.Chunk(r.Body, bufferSize) {
			_, _ = l.escaper.WriteString(l.out, string(piece))
		}
	} else {
		_, _ = l.out.WriteString(`,"body_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, l.out)
		_, _ = encoder.Write(r.Body)
		_ = encoder.Close()
	}
	_, err := l.out.WriteString("\"}\n")
	return err
}

// readable reports whether body is text that a JSON string can encode in at most twice its size.
func readable(body []byte) bool {
	return utf8.Valid(body) && !slices.ContainsFunc(body, func(c byte) bool { return c < ' ' && c != '\n' && c != '\r' && c != '\t' })
}

func (l *linesWriter) Finish() error {
	l.closing.End = true
	_, _ = l.out.Write(encode(l.closing))
	return l.out.Flush()
}
