package web

import (
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

func (s *Server) controlRoutes() []route {
	return []route{
		form(queuePattern+"/pause", operator, "pause a queue", inQueue(s, submitPause)),
		form(queuePattern+"/resume", operator, "resume a queue", inQueue(s, submitResume)),
		form(queuePattern+"/keys/pause", operator, "pause a key", inQueue(s, submitPauseKey)),
		form(queuePattern+"/keys/resume", operator, "resume a key", inQueue(s, submitResumeKey)),
		post(apiQueue+"/pause", operator, "pause a queue", "Pauses a queue, on every node and over restarts.", thenQueue(s, postPause)),
		post(apiQueue+"/resume", operator, "resume a queue", "Ends a queue's pause.", thenQueue(s, postResume)),
		get(apiQueue+"/keys", viewer, "Lists the keys that are paused or held.", ofQueue(s, getKeys)),
		post(apiQueue+"/keys/pause", operator, "pause a key", "Pauses one key, while the others pass it.", thenQueue(s, postPauseKey)),
		post(apiQueue+"/keys/resume", operator, "resume a key", "Ends a key's pause.", thenQueue(s, postResumeKey)),
	}
}

// thenQueue answers a change to a queue with the queue.
func thenQueue[In any](s *Server, change func(*http.Request, *engine.Queue, In) error) func(*http.Request, In) (*queueJSON, error) {
	return inQueue(s, func(r *http.Request, q *engine.Queue, in In) (*queueJSON, error) {
		if err := change(r, q, in); err != nil {
			return nil, err
		}
		return getQueue(r, q)
	})
}

type reasonJSON struct {
	Reason string `json:"reason"`
}

type keyNameJSON struct {
	Key string `json:"key"`
}

type keyPauseJSON struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

func postPause(r *http.Request, q *engine.Queue, in reasonJSON) error {
	detail(r, "%s", in.Reason)
	return q.Pause(r.Context(), caller(r).Name, in.Reason)
}

func postResume(r *http.Request, q *engine.Queue, _ struct{}) error { return q.Resume(r.Context()) }

func postPauseKey(r *http.Request, q *engine.Queue, in keyPauseJSON) error {
	detail(r, "key %q: %s", in.Key, in.Reason)
	return q.PauseKey(r.Context(), in.Key, caller(r).Name, in.Reason)
}

func postResumeKey(r *http.Request, q *engine.Queue, in keyNameJSON) error {
	detail(r, "key %q", in.Key)
	return q.ResumeKey(r.Context(), in.Key)
}

func submitPause(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return form.Get("next"), postPause(r, q, reasonJSON{form.Get("reason")})
}

func submitResume(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return form.Get("next"), q.Resume(r.Context())
}

func submitPauseKey(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return form.Get("next"), postPauseKey(r, q, keyPauseJSON{form.Get("key"), form.Get("reason")})
}

// submitResumeKey takes the key from the address, since a browser rewrites the line ends in a form's values.
func submitResumeKey(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return form.Get("next"), postResumeKey(r, q, keyNameJSON{r.URL.Query().Get("key")})
}

type keyJSON struct {
	Key    string     `json:"key"`
	State  string     `json:"state"`
	Pause  *pauseJSON `json:"pause,omitempty"`
	HeldBy string     `json:"held_by,omitempty"`
}

func keyToJSON(k repository.StoppedKey) keyJSON {
	if k.Pause != nil {
		return keyJSON{Key: k.Key, State: "paused", Pause: pauseToJSON(k.Pause)}
	}
	return keyJSON{Key: k.Key, State: "held", HeldBy: formatID(k.HeldBy)}
}

type keyListJSON struct {
	Keys []keyJSON `json:"keys"`
}

func getKeys(r *http.Request, q *engine.Queue) (keyListJSON, error) {
	keys, err := q.StoppedKeys(r.Context())
	return keyListJSON{each(keys, keyToJSON)}, err
}
