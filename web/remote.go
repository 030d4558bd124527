package web

import (
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/remote/wire"
)

const remotePattern = apiQueue + wire.Route

func (s *Server) remoteRoutes() []route {
	return []route{
		raw(http.MethodPost, remotePattern, anyone, "Takes a batch from another server's remote-send, by the queue's own token.", s.postRemote).
			bringing().gives(http.StatusOK, jsonOf[wire.Answer]()),
	}
}

// postRemote takes a batch from another server's remote-send. The queue's own
// token opens this route and no other, and no other token opens it.
func (s *Server) postRemote(w http.ResponseWriter, r *http.Request) error {
	token := ""
	q, err := s.engine.Queue(chi.URLParam(r, "channel"), chi.URLParam(r, "queue"))
	if err == nil {
		token = q.ExternalToken()
	}
	if right, err := s.attempts.bears(w, r, token); err != nil {
		return err
	} else if !right {
		// One answer for all three causes tells a stranger nothing of the channels.
		w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
		return refuse(http.StatusUnauthorized, "the token is not this queue's, the queue has no external_access, or there is no such queue")
	}
	request, hold, err := readMessages(w, r, q, s.engine.Options().MaxBody+wire.MaxBytes)
	if err != nil {
		return err
	}
	defer hold.Release()
	messages, err := wire.Decode(request)
	if errors.Is(err, wire.ErrTooLarge) {
		return refuse(http.StatusRequestEntityTooLarge, "%v", err)
	} else if err != nil {
		return invalid("the batch cannot be read: %v", err)
	}
	trace := devices.TraceInHeader(r.Header.Values)
	for _, m := range messages {
		if m.JoinTrace(devices.TraceInMeta(m.Meta)); m.TraceID == "" {
			m.JoinTrace(trace)
		}
	}
	return writeJSON(w, http.StatusOK, wire.Answer{Results: each(q.Receive(r.Context(), messages), remoteResult)})
}

func remoteResult(v devices.Verdict) wire.Result {
	switch {
	case devices.IsPermanent(v.Err):
		return wire.Result{Status: wire.Refused, Reason: v.Err.Error()}
	case errors.Is(v.Err, devices.ErrFull):
		return wire.Result{Status: wire.Deferred, Reason: v.Err.Error()}
	case v.Err != nil:
		// The cause may name the database's host and user.
		return wire.Result{Status: wire.Deferred, Reason: "the database did not answer, or an earlier message was not taken"}
	case v.Duplicate:
		return wire.Result{Status: wire.Duplicate, ID: v.ID}
	}
	return wire.Result{Status: wire.Stored, ID: v.ID}
}
