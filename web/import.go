package web

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// maxRun is how many bytes of the form's "run" are read.
const maxRun = 200

func describeImport(n operate.Imported) string {
	text := fmt.Sprintf("%s stored, %s duplicate, %s skipped", humanize.Number(n.Stored), humanize.Number(n.Duplicate),
		humanize.Number(n.Skipped))
	if n.Filtered+n.Errored > 0 {
		text += fmt.Sprintf(", %s filtered, %s errored", humanize.Number(n.Filtered), humanize.Number(n.Errored))
	}
	return text
}

// An upload is a request's body that may take any time, as long as it makes progress.
type upload struct {
	io.ReadCloser
	connection *http.ResponseController
}

func (u upload) Read(p []byte) (int, error) {
	_ = u.connection.SetReadDeadline(time.Now().Add(stallTimeout)) // it fails only where there is no connection
	defer func() { _ = u.connection.SetReadDeadline(time.Time{}) }()
	return u.ReadCloser.Read(p)
}

func (s transferServer) postImport(w http.ResponseWriter, r *http.Request) error {
	q, err := s.loadedQueue(r)
	if err != nil {
		return err
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return problem.New(http.StatusUnsupportedMediaType,
			"send the file itself as the request's body, as curl --data-binary @FILE does, and not a form")
	}
	counts, err := q.Import(r.Context(), upload{r.Body, http.NewResponseController(w)}, r.URL.Query().Get("run"))
	route.SetAuditDetail(r, "%s", describeImport(counts))
	if err != nil {
		return fmt.Errorf("%w (so far: %s)", err, describeImport(counts))
	}
	return route.WriteJSON(w, http.StatusOK, apitype.Imported(counts))
}

type importPage struct {
	queueHead
	// Remember is how long a repeat of an imported message is recognised.
	Remember string
	// Run is the name that the form sends to import messages again. Resumes is true if it is the name of an import
	// that stopped.
	Run     string
	Resumes bool
	// File is the name of what was just imported, if anything was. Fault is why it stopped.
	File, Fault string
	Counts      operate.Imported
}

func (s transferServer) importPage(r *http.Request) (p importPage, q *operate.Queue, err error) {
	p.Remember = units.FormatDuration(s.node.Options().Remember)
	p.Run = rand.Text()
	p.queueHead, q, err = s.queueHead(r, "import")
	return p, q, err
}

func (s transferServer) showImport(w http.ResponseWriter, r *http.Request) error {
	p, _, err := s.importPage(r)
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "import", p)
}

// submitImport renders the page instead of redirecting. That is safe, because sending the form again stores
// nothing more.
func (s transferServer) submitImport(w http.ResponseWriter, r *http.Request) error {
	p, q, err := s.importPage(r)
	if err != nil {
		return err
	}
	r.Body = upload{r.Body, http.NewResponseController(w)}
	file, run, err := readUpload(r)
	if err != nil {
		return err
	}
	p.File = fmt.Sprintf("%.200s", file.FileName())
	status := http.StatusOK
	p.Counts, err = q.Import(r.Context(), file, run)
	route.SetAuditDetail(r, "%s: %s", p.File, describeImport(p.Counts))
	if err != nil {
		route.SetAuditDetail(r, "%s, which stopped: %s", p.File, describeImport(p.Counts))
		stopped := s.toProblem(r, err)
		status = stopped.Status
		p.Fault = stopped.Detail
		p.Run = cmp.Or(run, p.Run)
		p.Resumes = run != ""
		_, _ = io.Copy(io.Discard, file) // a browser shows no response until it has sent the whole file
	}
	if head, _, err := s.queueHead(r, "import"); err == nil {
		p.queueHead = head
	}
	if err := s.render(w, r, status, "import", p); err != nil {
		return err
	}
	if err == nil {
		return nil
	}
	return alreadyShown{err}
}

// readUpload reads a form up to its file, which is its last part, so that nothing is kept in memory or on disk.
func readUpload(r *http.Request) (file *multipart.Part, run string, err error) {
	form, err := r.MultipartReader()
	if err == nil {
		file, err = form.NextPart()
	}
	if err == nil && file.FormName() == "run" {
		text, _ := io.ReadAll(io.LimitReader(file, maxRun)) // the next part reports any error
		run = string(text)
		file, err = form.NextPart()
	}
	if err != nil || file.FileName() == "" {
		return nil, "", problem.Invalid("the form has no file; choose one to import")
	}
	return file, run, nil
}
