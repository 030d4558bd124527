package http

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// retryAfterSeconds is how long a caller is asked to wait after a 503.
const retryAfterSeconds = "5"

// An answer is http-listen's response to a caller.
type answer struct {
	status      int
	contentType string
	body        []byte
	// id is the id of the stored message, if there is one.
	id string
	// cause is set if the refusal is to be logged for the operator.
	cause string
}

// A receipt is the JSON answer for a message whose own body is not the answer.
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

// refuse returns an error answer in the format of RFC 9457, as the API does.
func refuse(status int, detail string) answer {
	body, _ := json.Marshal(map[string]any{"title": http.StatusText(status), "status": status, "detail": detail}) // these always encode
	return answer{status: status, contentType: "application/problem+json", body: append(body, '\n')}
}

// refuseAndLog is [refuse] for a fault in the request. The operator would not
// see such a fault in any message or other log line.
func refuseAndLog(status int, detail string) answer {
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
		// The cause may name the database or a partner, which the caller must not
		// see.
		return refuse(http.StatusServiceUnavailable, "the channel cannot take the message now")
	case v.Reply == nil:
		return receipt{ID: v.ID, Duplicate: v.Duplicate}.answer(http.StatusAccepted)
	case v.Reply.Filtered:
		return receipt{ID: v.ID, Filtered: true, Reason: v.Reply.Reason}.answer(http.StatusAccepted)
	}
	body, stated := agreeWithDeclaration(v.Reply.Body, v.Reply.Charset)
	return answer{status: http.StatusOK, contentType: contentType(body, stated), body: body, id: v.ID}
}

// agreeWithDeclaration converts a reply to the charset that it declares. The message is processed
// by now, so if that charset lacks a character, the reply becomes UTF-8 with a corrected declaration.
func agreeWithDeclaration(body []byte, stated string) (converted []byte, name string) {
	declared := formats.MisdeclaredAs(body, stated)
	if declared == "" {
		return body, stated
	}
	own, _ := charset.Lookup(declared)
	for _, to := range []charset.Charset{own, {}} {
		if converted, err := formats.Convert(body, stated, to); err == nil {
			return converted, to.String()
		}
	}
	return body, stated
}

// write sends and flushes the answer, so the connection may be closed
// afterwards.
func (a answer) write(w http.ResponseWriter) {
	h := w.Header()
	h.Set("Content-Type", a.contentType)
	h.Set("Content-Length", strconv.Itoa(len(a.body)))
	h.Set("X-Content-Type-Options", "nosniff")
	if a.id != "" {
		h.Set("Sluice-Message-Id", a.id)
	}
	if a.status == http.StatusServiceUnavailable {
		h.Set("Retry-After", retryAfterSeconds)
	}
	if a.status >= http.StatusBadRequest {
		// Otherwise the server would wait for the rest of the body, to reuse the
		// connection.
		h.Set("Connection", "close")
	}
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // this fails only if the caller has disconnected
	_ = http.NewResponseController(w).Flush()
}
