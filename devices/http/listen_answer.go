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
	// cause is set if the operator is to be told why the request was refused.
	cause string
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
	return answer{status: status, contentType: "application/json", body: append(body, '\n'), id: r.ID}
}

// refuse answers in the form of RFC 9457, as the API does.
func refuse(status int, detail string) answer {
	body, _ := json.Marshal(map[string]any{"title": http.StatusText(status), "status": status, "detail": detail}) // these always encode
	return answer{status: status, contentType: "application/problem+json", body: append(body, '\n')}
}

// reject is [refuse] for a fault in the request, of which no message and no other log line would tell.
func reject(status int, detail string) answer {
	a := refuse(status, detail)
	a.cause = detail
	return a
}

func textAnswer(text string) answer {
	return answer{status: http.StatusOK, contentType: "text/plain; charset=utf-8", body: []byte(text)}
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
	return answer{status: http.StatusOK, contentType: contentType(v.Reply.Body), body: v.Reply.Body, id: v.ID}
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
