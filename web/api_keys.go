package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/repository"
)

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

func (s *Server) getKeys(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	keys, err := q.StoppedKeys(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, object{"keys": each(keys, keyToJSON)})
}

func (s *Server) postPauseKey(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	var request struct {
		Key    string `json:"key"`
		Reason string `json:"reason"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if err := q.PauseKey(r.Context(), request.Key, caller(r), request.Reason); err != nil {
		return err
	}
	return s.getQueue(w, r)
}

func (s *Server) postResumeKey(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	var request struct {
		Key string `json:"key"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if err := q.ResumeKey(r.Context(), request.Key); err != nil {
		return err
	}
	return s.getQueue(w, r)
}
