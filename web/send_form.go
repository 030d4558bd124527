package web

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/problem"
)

// textareaValue returns text as a browser's textarea has it: valid UTF-8, with \n for every line end.
func textareaValue(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\ufffd").Replace(strings.ToValidUTF8(text, "\ufffd"))
}

// inputValue returns text as a browser's single-line input has it.
func inputValue(text string) string { return strings.ReplaceAll(textareaValue(text), "\n", "") }

var linePattern = regexp.MustCompile(`([^\r\n]*)(\r\n|\r|\n)`)

// withLineEnds gives edited text the line ends of its original, which a browser does not keep. An HL7 message
// may have both kinds: CR ends a segment, and LF is a line break in a report. A new line gets the usual end.
func withLineEnds(edited, original string) string {
	before := linePattern.FindAllStringSubmatch(original, -1)
	ends := map[string][]string{}
	for _, line := range before {
		ends[line[1]] = append(ends[line[1]], line[2])
	}
	usual := lineEnd(original)
	lines := strings.Split(edited, "\n")
	for i, line := range lines[:len(lines)-1] {
		switch own := ends[line]; {
		case len(own) > 0:
			lines[i] += own[0]
			ends[line] = own[1:]
		case len(lines)-1 == len(before):
			lines[i] += before[i][2]
		default:
			lines[i] += usual
		}
	}
	return strings.Join(lines, "")
}

// lineEnd returns the line end that most of a text's lines have.
func lineEnd(text string) string {
	both := strings.Count(text, "\r\n")
	cr := strings.Count(text, "\r") - both
	lf := strings.Count(text, "\n") - both
	switch {
	case both > max(cr, lf):
		return "\r\n"
	case cr > lf:
		return "\r"
	}
	return "\n"
}

// typedRows returns the rows of metadata that are not blank.
func typedRows(form url.Values) (rows []entryRow, err error) {
	names := form["name"]
	types := form["type"]
	labels := form["label"]
	values := form["value"]
	if len(types) != len(names) || len(labels) != len(names) || len(values) != len(names) {
		return nil, problem.Invalid("each row of metadata needs a name, a type, a label and a value")
	}
	for i, name := range names {
		if name != "" || values[i] != "" {
			rows = append(rows, newEntryRow(name, valueJSON{Type: devices.Type(types[i]), Label: labels[i], Value: values[i]}))
		}
	}
	return rows, nil
}

// draft converts a submitted form. A value that the user did not change keeps its exact stored bytes.
func (p sendPage) draft(stored string, file []byte) (d operate.Draft, err error) {
	d = operate.Draft{Token: p.tokenFor(file), Body: file, Meta: devices.Metadata{}}
	if p.Original == nil || p.Key != inputValue(p.Original.Key) {
		d.Key = &p.Key
	}
	edited := p.Body != textareaValue(stored)
	if edited && file != nil {
		return d, problem.Invalid("the body was both typed and given as a file; use one or the other")
	}
	if edited {
		d.Body = []byte(withLineEnds(p.Body, stored))
		d.IsText = true
	}
	unchanged := map[entryRow]string{}
	if p.Original != nil {
		d.CopyOf = formatID(p.Original.ID)
		for name, value := range metadataToJSON(p.Original.Meta) {
			unchanged[newEntryRow(name, value)] = name
		}
	}
	for _, row := range p.Rows {
		if _, twice := d.Meta[row.Name]; twice {
			return d, problem.Invalid("the metadata %.64q is given twice", row.Name)
		}
		if name, same := unchanged[row]; same {
			d.Meta[name] = p.Original.Meta[name]
			continue
		}
		if d.Meta[row.Name], err = row.parse(row.Name); err != nil {
			return d, err
		}
	}
	return d, nil
}

// tokenFor returns a token that is the same only for the same form with the same content. So a double click
// sends once, and a form that is changed after the browser's Back button is not mistaken for a repeat.
func (p sendPage) tokenFor(file []byte) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q %q %q\n", p.Token, p.Body, p.Key, p.Rows)
	digest.Write(file)
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// hasEmptyBody reports whether a draft's body has nothing but white space. A copy that keeps its original's body does not count.
func hasEmptyBody(d operate.Draft) bool {
	keepsBody := d.CopyOf != "" && d.Body == nil
	return !keepsBody && len(bytes.TrimSpace(d.Body)) == 0
}

// readSendForm reads a multipart form in memory. file is nil if none was chosen.
func readSendForm(w http.ResponseWriter, r *http.Request, maxFile devices.Size) (form url.Values, file []byte, err error) {
	r.Body = http.MaxBytesReader(w, r.Body, int64(maxFile+maxTyped))
	reader, err := r.MultipartReader()
	form = url.Values{}
	for n := 0; err == nil; n++ {
		var part *multipart.Part
		part, err = reader.NextPart()
		if err != nil {
			break
		}
		if n == maxFields {
			return nil, nil, problem.Invalid("the form has more than %d fields", maxFields)
		}
		var data bytes.Buffer
		_, err = data.ReadFrom(part)
		if part.FileName() != "" {
			file = data.Bytes()
		} else {
			form.Add(part.FormName(), data.String())
		}
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, nil, problem.New(http.StatusRequestEntityTooLarge, "the form is too large: a body may have %s", units.FormatSize(maxFile))
	}
	if err != io.EOF { //nolint:errorlint // a truncated form gives a wrapped EOF
		return nil, nil, problem.Invalid("the form cannot be read: %v", err)
	}
	return form, file, nil
}
