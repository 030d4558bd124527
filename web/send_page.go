package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/preview"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	// maxEditable is the largest body that can be edited in the form.
	maxEditable = 256 << 10
	// maxTyped is the size limit of the form without its file.
	maxTyped  = 4 * devices.MB
	maxFields = 4000
	spareRows = 2
)

type sendPage struct {
	queueHead
	operate.IntakeInfo
	// Original is nil for a test message.
	Original *inspect.Message
	// Locked says why the original's body cannot be edited in the form. It is empty if it can.
	Locked           string
	Body, Key, Token string
	Rows             []entryRow
	// Problem is why the send failed, and Outcome is what happened to the message.
	Problem, Outcome string
	// Reached says that a destination has the message, or may have.
	Reached bool
	// Replaces says that the copy will close its original. TakenBy are the destinations that have the original.
	Replaces bool
	TakenBy  []string
	// ErasesOriginal says that closing the original erases its body.
	ErasesOriginal bool
	// AsksIfEmpty says that the body was empty, so the form asks whether that is meant.
	AsksIfEmpty bool
	// AsksForFile says that a file was chosen. A page cannot choose it again, so the form asks for it.
	AsksForFile bool
}

// An entryRow is an entry of metadata in the form.
type entryRow struct {
	Name string
	valueJSON
}

func (sendPage) Types() []devices.Type {
	return []devices.Type{devices.TypeText, devices.TypeNumber, devices.TypeJSON, devices.TypeBinary}
}

// newMessageForm returns the empty form.
func (s sendServer) newMessageForm(r *http.Request) (page sendPage, q *operate.Queue, err error) {
	page.queueHead, q, err = s.queueHead(r, "send")
	if err != nil {
		return page, nil, err
	}
	page.IntakeInfo = q.IntakeInfo()
	page.Token = rand.Text()
	return page, q, nil
}

// withOriginal fills the empty form with the message that r copies, if any. stored is its exact text, if that can be
// edited. With an error, it returns the empty form.
func (s sendServer) withOriginal(r *http.Request, q *operate.Queue, empty sendPage) (page sendPage, stored string, err error) {
	id := r.URL.Query().Get("copy")
	if id == "" {
		return empty, "", nil
	}
	page = empty
	page.Original, err = s.as(r.Context()).Message(r.Context(), id)
	if err != nil {
		return empty, "", err
	}
	page.Replaces = page.Original.IsReplaceable()
	page.TakenBy = q.TakenBy(page.Original)
	page.ErasesOriginal = q.ShelvingErases()
	if page.Original.Replaced && page.Original.Erased {
		return page, "", nil // the form may have been sent twice, which the send finds out
	}
	if err := q.CanCopy(page.Original.Summary); err != nil {
		return empty, "", err
	}
	body, err := s.as(r.Context()).Body(r.Context(), id, false, maxEditable+1)
	if err != nil {
		return empty, "", err
	}
	text, _, isText := preview.Body{Bytes: body, Charset: page.Original.Meta[devices.CharsetEntry].Data}.Text()
	switch {
	case len(body) > maxEditable:
		page.Locked = "is over " + humanize.Size(maxEditable)
	case !isText:
		page.Locked = "is not text"
	default:
		stored = string(text)
	}
	page.Body = textareaValue(stored)
	page.Key = inputValue(page.Original.Key)
	meta := metadataToJSON(page.Original.Meta)
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		page.Rows = append(page.Rows, newEntryRow(name, meta[name]))
	}
	return page, stored, nil
}

func newEntryRow(name string, v valueJSON) entryRow {
	return entryRow{inputValue(name), valueJSON{Type: v.Type, Label: inputValue(v.Label), Value: textareaValue(v.Value)}}
}

func (s sendServer) showSend(w http.ResponseWriter, r *http.Request) error {
	page, q, err := s.newMessageForm(r)
	if err != nil {
		return err
	}
	page, _, err = s.withOriginal(r, q, page)
	if err != nil {
		return err
	}
	if page.Original != nil {
		if err := q.CheckNotReplaced(r.Context(), page.Original.Summary); err != nil {
			return err
		}
	}
	page.Rows = append(page.Rows, make([]entryRow, spareRows)...)
	return s.render(w, r, http.StatusOK, "send", page)
}

// submitSend redirects to the new message. If the send fails, it shows the form again with the values that were
// entered.
func (s sendServer) submitSend(w http.ResponseWriter, r *http.Request) error {
	page, q, err := s.newMessageForm(r)
	if err != nil {
		return err
	}
	page, stored, originalErr := s.withOriginal(r, q, page)
	if p, _ := problem.From(originalErr); originalErr != nil && p.Status >= http.StatusInternalServerError {
		return originalErr
	}
	reservation, err := reserveMemory(w, r, q, s.node.Options().MaxBody)
	if err != nil {
		return err
	}
	defer reservation.Release()
	form, file, err := readSendForm(w, r, s.node.Options().MaxBody)
	if err != nil {
		return err
	}
	page.Token = form.Get("token")
	if page.Token == "" {
		return problem.Invalid("the form has no token; load its page again")
	}
	page.Body = textareaValue(form.Get("body"))
	page.Key = form.Get("key")
	if page.Rows, err = typedRows(form); err != nil {
		return err
	}
	var sent operate.Sent
	d, err := page.checkedDraft(form, stored, file)
	d.By = auth.CallerOf(r).Name
	if originalErr != nil {
		p, _ := problem.From(originalErr)
		err = problem.New(p.Status, "%s; the form now sends a new message, and no copy", p.Detail)
	}
	if err == nil && !form.Has("more") {
		sent, err = q.Send(r.Context(), d)
	}
	status := http.StatusOK
	p, public := problem.From(err)
	switch {
	case form.Has("more") && originalErr == nil:
		audit.From(r.Context()).Unchanged("the form asked for more rows")
	case err == nil:
		auditSent(r, d, sent)
		return route.Redirect(w, "/messages/"+cmp.Or(sent.ID, d.CopyOf))
	case !public:
		return err
	default:
		status = p.Status
		page.Problem = humanize.Sentence(p.Detail)
		page.Reached = len(p.TakenBy)+len(p.MaybeTakenBy) > 0
	}
	if page.AsksForFile {
		page.Problem = strings.TrimSpace(page.Problem + " Choose the file again.")
	}
	outcome := failedSendOutcome(err)
	page.Outcome = humanize.Sentence(outcome)
	route.SetAuditDetail(r, "%s", outcome)
	auditReached(r, err)
	page.Rows = append(page.Rows, make([]entryRow, spareRows)...)
	if err := s.render(w, r, status, "send", page); err != nil {
		return err
	}
	if status == http.StatusOK {
		return nil
	}
	return alreadyShown{err}
}

// checkedDraft returns the draft of a form that was sent. It refuses a body that is probably a mistake, and has the page
// ask about it.
func (p *sendPage) checkedDraft(form url.Values, stored string, file []byte) (operate.Draft, error) {
	lacksFile := file == nil && form.Has("had_file") && !form.Has("without_file")
	p.AsksForFile = file != nil || lacksFile
	d, err := p.draft(stored, file)
	d.MustReplace = form.Has("replaces")
	if err != nil || form.Has("more") {
		return d, err
	}
	if lacksFile {
		return d, problem.Invalid("the file that you chose is no longer attached")
	}
	p.AsksIfEmpty = hasEmptyBody(d)
	if p.AsksIfEmpty && !form.Has("empty") {
		return d, problem.Invalid("the body is empty; type or choose one, or confirm that it is meant to be empty")
	}
	return d, nil
}

// failedSendOutcome says what is known about the message of a form that is shown again.
func failedSendOutcome(err error) string {
	send, reached := errors.AsType[operate.SendError](err)
	switch {
	case len(send.Took) > 0:
		return "the message was sent in part"
	case len(send.MayHaveTaken) > 0:
		return "the message may have been sent"
	case reached:
		return "no destination took the message"
	case errors.Is(err, errs.ErrUnavailable):
		return "the send was not confirmed" // the database may have stored it
	}
	return "nothing was sent"
}
