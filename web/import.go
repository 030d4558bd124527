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

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxRun is how much is read of a form's run.
const maxRun = 200

type importedJSON engine.Imported

func (n importedJSON) String() string {
	return fmt.Sprintf("%s stored, %s duplicate, %s skipped", formatNumber(n.Stored), formatNumber(n.Duplicate), formatNumber(n.Skipped))
}

// An upload is a request's body that may take any time, for as long as it moves.
type upload struct {
	io.ReadCloser
	connection *http.ResponseController
}

func (u upload) Read(p []byte) (int, error) {
	_ = u.connection.SetReadDeadline(time.Now().Add(stallLimit)) // it fails only where there is no connection
	defer func() { _ = u.connection.SetReadDeadline(time.Time{}) }()
	return u.ReadCloser.Read(p)
}

func (s *Server) postImport(w http.ResponseWriter, r *http.Request) error {
	q, err := s.loadedQueue(r)
	if err != nil {
		return err
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return refuse(http.StatusUnsupportedMediaType, "send the file itself as the request's body, as curl --data-binary @FILE does, and not a form")
	}
	counts, err := q.Import(r.Context(), upload{r.Body, http.NewResponseController(w)}, r.URL.Query().Get("run"))
	detail(r, "%s", importedJSON(counts))
	if err != nil {
		return fmt.Errorf("%w (so far: %s)", err, importedJSON(counts))
	}
	return writeJSON(w, http.StatusOK, importedJSON(counts))
}

type importPage struct {
	queueHead
	// Remember is how long an imported message is known again.
	Remember string
	// Run is what the form sends to import anew, and Resumes says that it is that of an import that stopped.
	Run     string
	Resumes bool
	// File is the name of what was just imported, if anything was. Fault is why it stopped.
	File, Fault string
	Counts      engine.Imported
}

func (s *Server) importPage(r *http.Request) (p importPage, q *engine.Queue, err error) {
	p.Remember, p.Run = units.FormatDuration(s.engine.Options().Remember), rand.Text()
	p.queueHead, q, err = s.queueHead(r, "import")
	return p, q, err
}

func (s *Server) showImport(w http.ResponseWriter, r *http.Request) error {
	p, _, err := s.importPage(r)
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "import", p)
}

// submitImport answers with the page itself, since a form that is sent again stores nothing more.
func (s *Server) submitImport(w http.ResponseWriter, r *http.Request) error {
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
	if detail(r, "%s: %s", p.File, importedJSON(p.Counts)); err != nil {
		detail(r, "%s, which stopped: %s", p.File, importedJSON(p.Counts))
		stopped := s.forCaller(r, err)
		status, p.Fault, p.Run, p.Resumes = stopped.Status, stopped.Detail, cmp.Or(run, p.Run), run != ""
		_, _ = io.Copy(io.Discard, file) // a browser shows no answer until it has sent all
	}
	if head, _, err := s.queueHead(r, "import"); err == nil {
		p.queueHead = head
	}
	if failure := s.render(w, r, status, "import", p); failure != nil || err == nil {
		return failure
	}
	return answered{err}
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
		return nil, "", invalid("the form has no file; choose one to import")
	}
	return file, run, nil
}
