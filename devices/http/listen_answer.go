package http

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
)

// comeBackIn is how many seconds a caller is asked to wait after a 503.
const comeBackIn = "5"

// An answer is what http-listen tells a caller.
type answer struct {
	status      int
	contentType string
	body        []byte
	// id is the stored message's, if there is one.
	id string
}

// A receipt says what became of a message, where its own body is not the answer.
type receipt struct {
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate,omitempty"`
	Filtered  bool   `json:"filtered,omitempty"`
	Reason    string `json:"reason,omitempty"`
}

func (r receipt) answer(status int) answer {
	body, _ := json.Marshal(r) // strings and booleans always encode
	return answer{status, "application/json", append(body, '\n'), r.ID}
}

// refuse answers in the form of RFC 9457, as the API does.
func refuse(status int, detail string) answer {
	body, _ := json.Marshal(map[string]any{"title": http.StatusText(status), "status": status, "detail": detail}) // these always encode
	return answer{status: status, contentType: "application/problem+json", body: append(body, '\n')}
}

func answerTo(v devices.Verdict) answer {
	switch {
	case errors.Is(v.Err, devices.ErrTooLarge):
		return refuse(http.StatusRequestEntityTooLarge, v.Err.Error())
	case devices.IsPermanent(v.Err):
		return refuse(http.StatusUnprocessableEntity, v.Err.Error())
	case errors.Is(v.Err, devices.ErrFull):
		return refuse(http.StatusServiceUnavailable, "the queue is full")
	case v.Err != nil:
		// The cause may name the database or a partner, which are not the caller's business.
		return refuse(http.StatusServiceUnavailable, "the channel cannot take the message now")
	case v.Reply == nil:
		return receipt{ID: v.ID, Duplicate: v.Duplicate}.answer(http.StatusAccepted)
	case v.Reply.Filtered:
		return receipt{ID: v.ID, Filtered: true, Reason: v.Reply.Reason}.answer(http.StatusAccepted)
	}
	return answer{http.StatusOK, contentType(v.Reply.Body), v.Reply.Body, v.ID}
}

// write returns when the answer is on its way, so the connection may then be closed.
func (a answer) write(w http.ResponseWriter) {
	h := w.Header()
	h.Set("Content-Type", a.contentType)
	h.Set("Content-Length", strconv.Itoa(len(a.body)))
	h.Set("X-Content-Type-Options", "nosniff")
	if a.id != "" {
		h.Set("Sluice-Message-Id", a.id)
	}
	if a.status == http.StatusServiceUnavailable {
		h.Set("Retry-After", comeBackIn)
	}
	if a.status >= http.StatusBadRequest {
		// To keep the connection, the server would first wait for the rest of the body.
		h.Set("Connection", "close")
	}
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // a caller who has gone can be told nothing
	_ = http.NewResponseController(w).Flush()
}
