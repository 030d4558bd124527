package web

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

func (s queueServer) controlRoutes() []route.Route {
	return []route.Route{
		route.Form(queuePattern+"/pause", auth.Operator, "pause a queue", inQueue(s.Server, submitPause)),
		route.Form(queuePattern+"/resume", auth.Operator, "resume a queue", inQueue(s.Server, submitResume)),
		route.Form(queuePattern+"/keys/pause", auth.Operator, "pause a key", inQueue(s.Server, submitPauseKey)),
		route.Form(queuePattern+"/keys/resume", auth.Operator, "resume a key", inQueue(s.Server, submitResumeKey)),
		route.Post(apiQueue+"/pause", auth.Operator, "pause a queue",
			"Pauses a queue, on every node, even after a restart. It still accepts messages, and those in flight finish.",
			thenQueue(s.Server, postPause)),
		route.Post(apiQueue+"/resume", auth.Operator, "resume a queue", "Ends a queue's pause.", thenQueue(s.Server, postResume)),
		route.Get(apiQueue+"/keys", auth.Viewer,
			"Lists up to 1,000 paused keys, and then up to 1,000 held keys. held_by is the id of the error that holds a key.",
			ofQueue(s.Server, getKeys)),
		route.Post(apiQueue+"/keys/pause", auth.Operator, "pause a key",
			"Pauses one key. The other keys continue. The key need not have a message yet. "+
				"Spaces around it are dropped, unless a message has the key with them. A synchronous queue can only be paused as a whole.",
			thenQueue(s.Server, postPauseKey)),
		route.Post(apiQueue+"/keys/resume", auth.Operator, "resume a key", "Ends a key's pause.", thenQueue(s.Server, postResumeKey)),
	}
}

// thenQueue adapts a change to a queue for [route.Post]. The response is the queue's status after the change.
func thenQueue[In any](s *Server, change func(*http.Request, *operate.Queue, In) error) func(*http.Request, In) (*apitype.Queue, error) {
	return inQueue(s, func(r *http.Request, q *operate.Queue, in In) (*apitype.Queue, error) {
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

func postPause(r *http.Request, q *operate.Queue, in reasonJSON) error {
	route.SetAuditDetail(r, "%s", in.Reason)
	return q.Pause(r.Context(), auth.CallerOf(r).Name, in.Reason)
}

func postResume(r *http.Request, q *operate.Queue, _ struct{}) error { return q.Resume(r.Context()) }

func postPauseKey(r *http.Request, q *operate.Queue, in keyPauseJSON) error {
	route.SetAuditDetail(r, `key "%s": %s`, in.Key, in.Reason)
	return q.PauseKey(r.Context(), in.Key, auth.CallerOf(r).Name, in.Reason)
}

func postResumeKey(r *http.Request, q *operate.Queue, in keyNameJSON) error {
	route.SetAuditDetail(r, `key "%s"`, in.Key)
	return q.ResumeKey(r.Context(), in.Key)
}

func submitPause(r *http.Request, q *operate.Queue, form url.Values) (string, error) {
	err := postPause(r, q, reasonJSON{form.Get("reason")})
	return form.Get("next"), err
}

func submitResume(r *http.Request, q *operate.Queue, form url.Values) (string, error) {
	err := q.Resume(r.Context())
	return form.Get("next"), err
}

func submitPauseKey(r *http.Request, q *operate.Queue, form url.Values) (string, error) {
	if err := refuseMistypedKey(r, q, form.Get("key")); err != nil {
		return "", err
	}
	err := postPauseKey(r, q, keyPauseJSON{form.Get("key"), form.Get("reason")})
	return form.Get("next"), err
}

// refuseMistypedKey refuses a key that no message has, if messages have it in another letter case or spacing. The
// pause would look right, and stop nothing.
func refuseMistypedKey(r *http.Request, q *operate.Queue, key string) error {
	similar, err := q.KeysLike(r.Context(), key)
	if err != nil || len(similar) == 0 {
		return err
	}
	if slices.Contains(similar, record.IndexText(key)) || slices.Contains(similar, record.IndexText(pasted.Trim(key))) {
		return nil
	}
	return problem.Invalid("no recent message has the key %.100q, but some have %q; letter case and spaces are part of a key", key, similar[0])
}

// submitResumeKey reads the key from the URL, because a browser rewrites the line ends in a form's values.
func submitResumeKey(r *http.Request, q *operate.Queue, form url.Values) (string, error) {
	err := postResumeKey(r, q, keyNameJSON{r.URL.Query().Get("key")})
	return form.Get("next"), err
}

type keyJSON struct {
	Key    string         `json:"key"`
	State  string         `json:"state"`
	Pause  *apitype.Pause `json:"pause,omitempty"`
	HeldBy string         `json:"held_by,omitempty"`
}

func keyToJSON(k record.StoppedKey) keyJSON {
	if k.Pause != nil {
		return keyJSON{Key: k.Key, State: "paused", Pause: pauseToJSON(k.Pause)}
	}
	return keyJSON{Key: k.Key, State: "held", HeldBy: formatID(k.HeldBy)}
}

type keyListJSON struct {
	Keys []keyJSON `json:"keys"`
}

func getKeys(r *http.Request, q *operate.Queue) (keyListJSON, error) {
	keys, err := q.StoppedKeys(r.Context())
	return keyListJSON{route.Map(keys, keyToJSON)}, err
}
