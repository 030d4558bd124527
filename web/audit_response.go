package web

import (
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/internal/record/account"
)

// An auditedResponse lets no byte out before the audit log has the messages that the handler has read so far.
type auditedResponse struct {
	http.ResponseWriter
	audited *auditedRequest
	// status is 0 until the header is sent.
	status int
	// err is why the response is withheld.
	err error
}

// Unwrap is for [http.ResponseController].
func (w *auditedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *auditedResponse) WriteHeader(status int) {
	if w.status != 0 {
		return
	}
	w.storeShown(status)
	if w.err != nil {
		return
	}
	w.audited.storeChanges(outcomeOfStatus(status))
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *auditedResponse) Write(p []byte) (int, error) {
	if w.status == 0 {
		w.WriteHeader(http.StatusOK)
	} else {
		w.storeShown(w.status)
	}
	if w.err != nil {
		return 0, w.err
	}
	return w.ResponseWriter.Write(p)
}

func (w *auditedResponse) storeShown(status int) {
	if w.err != nil || status == http.StatusSeeOther { // a redirect shows nothing
		return
	}
	use := account.Seen
	if strings.HasPrefix(w.Header().Get("Content-Disposition"), "attachment") {
		use = account.Exported
	}
	w.err = w.audited.storeShown(outcomeOfStatus(status), use)
}

// finish takes the handler's error, and returns the one to respond with.
func (w *auditedResponse) finish(err error) error {
	if w.err == nil {
		return err
	}
	if w.status != 0 {
		// Aborting the response makes every client treat it as failed.
		panic(http.ErrAbortHandler)
	}
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Disposition", "Location", expectedHeader} {
		w.Header().Del(name)
	}
	return w.err
}
