package web

import (
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/remotewire"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const remotePattern = apiQueue + remotewire.Route

func (s sendServer) remoteRoutes() []route.Route {
	return []route.Route{
		route.Raw(http.MethodPost, remotePattern, auth.Anyone,
			"Takes a batch from another server's remote-send, with the queue's external_access token. "+
				"A wrong token and an unknown queue both get 401. The limits are 1,000 messages, 4MB of JSON lines, and --max-body plus 4MB in all.",
			s.postRemote).
			ForIntake().Returns(http.StatusOK, route.JSON[remotewire.Answer]()),
	}
}

// postRemote receives a batch from another server's remote-send. It accepts only the queue's own token, which no
// other route accepts.
func (s sendServer) postRemote(w http.ResponseWriter, r *http.Request) error {
	token := ""
	q, err := s.as(r.Context()).Queue(chi.URLParam(r, "channel"), chi.URLParam(r, "queue"))
	if err == nil {
		token = q.ExternalToken()
	}
	correct, err := s.limiter.CheckBearer(w, r, token)
	if err != nil {
		return err
	}
	if !correct {
		// All three causes get the same response, so that it reveals nothing about the channels.
		w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
		return problem.New(http.StatusUnauthorized, "the token is not this queue's, the queue has no external_access, or there is no such queue")
	}
	request, reservation, err := readMessages(w, r, q, s.node.Options().MaxBody+remotewire.MaxBytes)
	if err != nil {
		return err
	}
	defer reservation.Release()
	messages, err := remotewire.Decode(request)
	if errors.Is(err, remotewire.ErrTooLarge) {
		return problem.New(http.StatusRequestEntityTooLarge, "%v", err)
	}
	if err != nil {
		return problem.Invalid("the batch cannot be read: %v", err)
	}
	trace := devices.TraceInHeader(r.Header.Values)
	for _, m := range messages {
		m.JoinTrace(devices.TraceInMeta(m.Meta))
		if m.TraceID == "" {
			m.JoinTrace(trace)
		}
	}
	return route.WriteJSON(w, http.StatusOK, remotewire.Answer{Results: route.Map(q.Receive(r.Context(), messages), remoteResult)})
}

func remoteResult(v devices.Verdict) remotewire.Result {
	switch {
	case devices.IsPermanent(v.Err):
		return remotewire.Result{Status: remotewire.Refused, Reason: v.Err.Error()}
	case errors.Is(v.Err, devices.ErrFull):
		return remotewire.Result{Status: remotewire.Deferred, Reason: v.Err.Error()}
	case v.Err != nil:
		// The cause may name the database's host and user.
		return remotewire.Result{Status: remotewire.Deferred, Reason: "the database did not answer, or an earlier message was not taken"}
	case v.Duplicate:
		return remotewire.Result{Status: remotewire.Duplicate, ID: v.ID}
	}
	return remotewire.Result{Status: remotewire.Stored, ID: v.ID}
}
