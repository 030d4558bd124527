package web

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// maxEditable is the largest body that the form's box is given.
	maxEditable = 256 << 10
	// maxTyped is what the form may hold beside its file.
	maxTyped  = 4 * devices.MB
	maxFields = 4000
	spareRows = 2
)

type sendPage struct {
	queueHead
	engine.Entrance
	// Original is nil for a test message.
	Original *engine.Message
	// Locked says why the original's body cannot be edited in the box, if it cannot.
	Locked           string
	Body, Key, Token string
	Rows             []entryRow
	// Problem is why the form, as it is filled in, did not go through, and Outcome is what came of it.
	Problem, Outcome string
	// Reached says that a destination has the message, or may have.
	Reached bool
}

// An entryRow is an entry of metadata in the form.
type entryRow struct {
	Name string
	valueJSON
}

func (sendPage) Types() []devices.Type {
	return []devices.Type{devices.TypeText, devices.TypeNumber, devices.TypeJSON, devices.TypeBinary}
}

// boxed returns text as a browser's box holds it, which is with one kind of line end.
func boxed(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\ufffd").Replace(strings.ToValidUTF8(text, "\ufffd"))
}

// oneLine returns text as a browser's input holds it.
func oneLine(text string) string { return strings.ReplaceAll(boxed(text), "\n", "") }

// lineEnd returns the line end that most of a text's lines have.
func lineEnd(text string) string {
	both := strings.Count(text, "\r\n")
	switch cr, lf := strings.Count(text, "\r")-both, strings.Count(text, "\n")-both; {
	case both > max(cr, lf):
		return "\r\n"
	case cr > lf:
		return "\r"
	}
	return "\n"
}

// sendForm returns the form as it is first shown, and the original's body as it is stored if that can be edited.
func (s *Server) sendForm(r *http.Request) (page sendPage, q *engine.Queue, stored string, err error) {
	if page.queueHead, q, err = s.queueHead(r, "send"); err != nil {
		return page, nil, "", err
	}
	page.Entrance, page.Token = q.Entrance(), rand.Text()
	id := r.URL.Query().Get("copy")
	if id == "" {
		return page, q, "", nil
	}
	if page.Original, err = s.engine.Message(r.Context(), id); err != nil {
		return page, nil, "", err
	}
	if err := q.CanCopy(page.Original.Summary); err != nil {
		return page, nil, "", err
	}
	body, err := s.engine.Body(r.Context(), id, false, maxEditable+1)
	switch {
	case len(body) > maxEditable:
		page.Locked = "is over " + formatSize(maxEditable)
	case !isText(body):
		page.Locked = "is not text in UTF-8"
	default:
		stored = string(body)
	}
	page.Body, page.Key = boxed(stored), oneLine(page.Original.Key)
	meta := metadataToJSON(page.Original.Meta)
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		page.Rows = append(page.Rows, newEntryRow(name, meta[name]))
	}
	return page, q, stored, err
}

func newEntryRow(name string, v valueJSON) entryRow {
	return entryRow{oneLine(name), valueJSON{v.Type, oneLine(v.Label), boxed(v.Value)}}
}

func (s *Server) showSend(w http.ResponseWriter, r *http.Request) error {
	page, _, _, err := s.sendForm(r)
	if err != nil {
		return err
	}
	if page.Original != nil {
		if err := s.viewed(r, "message", formatID(page.Original.ID)); err != nil {
			return err
		}
	}
	page.Rows = append(page.Rows, make([]entryRow, spareRows)...)
	return s.render(w, r, http.StatusOK, "send", page)
}

// submitSend leads to the new message. A form that is refused comes back as it was filled in.
func (s *Server) submitSend(w http.ResponseWriter, r *http.Request) error {
	page, q, stored, err := s.sendForm(r)
	if err != nil {
		return err
	}
	hold, err := takeRoom(w, r, q, s.engine.Options().MaxBody)
	if err != nil {
		return err
	}
	defer hold.Release()
	form, file, err := readSendForm(w, r, s.engine.Options().MaxBody)
	if err != nil {
		return err
	}
	if page.Token = form.Get("token"); page.Token == "" {
		return invalid("the form has no token; load its page again")
	}
	page.Body, page.Key = boxed(form.Get("body")), form.Get("key")
	if page.Rows, err = typedRows(form); err != nil {
		return err
	}
	var id string
	d, err := page.draft(stored, file)
	if err == nil && !form.Has("more") {
		id, _, err = q.Send(r.Context(), d)
	}
	status := http.StatusOK
	switch p, worded := asProblem(err); {
	case form.Has("more"):
	case err == nil && id == "":
		detailSent(r, d, "that was not stored")
		return redirect(w, page.Path())
	case err == nil:
		detailSent(r, d, id)
		return redirect(w, "/messages/"+id)
	case !worded:
		return err
	default:
		status, page.Problem = p.Status, sentence(p.Detail)
		page.Reached = len(p.TakenBy)+len(p.MaybeTakenBy) > 0
	}
	if file != nil {
		page.Problem = strings.TrimSpace(page.Problem + " Choose the file again.")
	}
	outcome := failedSendOutcome(err)
	page.Outcome = sentence(outcome)
	detail(r, "%s", outcome)
	detailReach(r, err)
	page.Rows = append(page.Rows, make([]entryRow, spareRows)...)
	if failure := s.render(w, r, status, "send", page); failure != nil || status == http.StatusOK {
		return failure
	}
	return answered{err}
}

// failedSendOutcome says what is known to have come of a form that is shown again.
func failedSendOutcome(err error) string {
	send, reached := errors.AsType[engine.SendError](err)
	switch {
	case len(send.Took) > 0:
		return "the message was sent in part"
	case len(send.MayHaveTaken) > 0:
		return "the message may have been sent"
	case reached:
		return "no destination took the message"
	case errors.Is(err, engine.ErrUnavailable):
		return "the send was not confirmed" // the database may have stored it
	}
	return "nothing was sent"
}

// typedRows returns the rows of metadata that are not blank.
func typedRows(form url.Values) (rows []entryRow, err error) {
	names, types, labels, values := form["name"], form["type"], form["label"], form["value"]
	if len(types) != len(names) || len(labels) != len(names) || len(values) != len(names) {
		return nil, invalid("each row of metadata needs a name, a type, a label and a value")
	}
	for i, name := range names {
		if name != "" || values[i] != "" {
			rows = append(rows, newEntryRow(name, valueJSON{devices.Type(types[i]), labels[i], values[i]}))
		}
	}
	return rows, nil
}

// draft reads a form that has been filled in. What is as it was shown stays exactly as it is stored.
func (p sendPage) draft(stored string, file []byte) (d engine.Draft, err error) {
	d = engine.Draft{Token: p.Token, Body: file, Meta: devices.Metadata{}}
	if p.Original == nil || p.Key != oneLine(p.Original.Key) {
		d.Key = &p.Key
	}
	if edited := p.Body != boxed(stored); edited && file != nil {
		return d, invalid("the body was both typed and given as a file; use one or the other")
	} else if edited {
		d.Body = []byte(strings.ReplaceAll(p.Body, "\n", lineEnd(stored)))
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
			return d, invalid("the metadata %.64q is given twice", row.Name)
		}
		if name, same := unchanged[row]; same {
			d.Meta[name] = p.Original.Meta[name]
		} else if d.Meta[row.Name], err = row.parse(row.Name); err != nil {
			return d, err
		}
	}
	return d, nil
}

// readSendForm reads a multipart form in memory. file is nil if none was chosen.
func readSendForm(w http.ResponseWriter, r *http.Request, maxFile devices.Size) (form url.Values, file []byte, err error) {
	r.Body = http.MaxBytesReader(w, r.Body, int64(maxFile+maxTyped))
	reader, err := r.MultipartReader()
	form = url.Values{}
	for n := 0; err == nil; n++ {
		part, failure := reader.NextPart()
		if err = failure; err != nil {
			break
		} else if n == maxFields {
			return nil, nil, invalid("the form has more than %d fields", maxFields)
		}
		var data bytes.Buffer
		if _, err = data.ReadFrom(part); part.FileName() != "" {
			file = data.Bytes()
		} else {
			form.Add(part.FormName(), data.String())
		}
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, nil, refuse(http.StatusRequestEntityTooLarge, "the form is too large: a body may have %s", units.FormatSize(maxFile))
	} else if err != io.EOF { //nolint:errorlint // a form that breaks off gives a wrapped EOF
		return nil, nil, invalid("the form cannot be read: %v", err)
	}
	return form, file, nil
}
