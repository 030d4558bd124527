package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

const idempotencyHeader = "Idempotency-Key"

type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, value any) error {
	return writeAs(w, status, "application/json", value)
}

func writeAs(w http.ResponseWriter, status int, contentType string, value any) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	write(w, status, contentType, out.Bytes())
	return nil
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller who has gone can be told nothing
}

func (s *Server) getHealth(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, object{"status": "ok"})
}

func (s *Server) getReady(w http.ResponseWriter, r *http.Request) error {
	if s.engine.Ready(r.Context()) != nil {
		// The cause may name the database's host and user, and anyone may ask here.
		return refuse(http.StatusServiceUnavailable, "the database did not answer")
	}
	return writeJSON(w, http.StatusOK, object{"status": "ready"})
}

func (s *Server) getChannels(w http.ResponseWriter, r *http.Request) error {
	channels, err := s.engine.Channels(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, object{"channels": each(channels, channelToJSON)})
}

func (s *Server) getQueue(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	status, err := q.Status(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, queueToJSON(status))
}

func (s *Server) postPause(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	var request struct {
		Reason string `json:"reason"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if err := q.Pause(r.Context(), caller(r), request.Reason); err != nil {
		return err
	}
	return s.getQueue(w, r)
}

func (s *Server) postResume(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	if err := readJSON(w, r, &struct{}{}); err != nil {
		return err
	}
	if err := q.Resume(r.Context()); err != nil {
		return err
	}
	return s.getQueue(w, r)
}

func (s *Server) getMessages(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	listing, err := parseListing(r.URL.Query())
	if err != nil {
		return err
	}
	page, err := q.Messages(r.Context(), listing)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, object{
		"messages": each(page.Messages, summaryToJSON), "next_cursor": page.NextCursor, "examined": page.Examined,
	})
}

func (s *Server) postMessage(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	body, err := readBody(w, r, s.engine.Options().MaxBody)
	if err != nil {
		return err
	}
	m := devices.NewMessage(body)
	m.Key, m.SourceID = r.URL.Query().Get("key"), r.Header.Get(idempotencyHeader)
	id, duplicate, err := q.Enqueue(r.Context(), m)
	if err != nil {
		return err
	}
	if duplicate {
		return writeJSON(w, http.StatusOK, object{"id": id, "duplicate": true})
	}
	w.Header().Set("Location", apiRoot+"/messages/"+id)
	return writeJSON(w, http.StatusCreated, object{"id": id})
}

func (s *Server) postAction(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	var request struct {
		Action repository.Action `json:"action"`
		From   string            `json:"from"`
		Note   string            `json:"note"`
		IDs    []string          `json:"ids"`
		Filter *struct {
			State    string            `json:"state"`
			Fields   map[string]string `json:"fields"`
			Contains string            `json:"q"`
		} `json:"filter"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	order := engine.Order{Action: request.Action, IDs: request.IDs, By: caller(r), Note: request.Note, Token: r.Header.Get(idempotencyHeader)}
	if order.FromTop, err = parseFrom(request.Action, request.From); err != nil {
		return err
	}
	if f := request.Filter; f != nil {
		// Beside a filter, an empty selection would otherwise become all that match.
		if request.IDs != nil {
			return invalid("pick the messages with either ids or a filter, not both")
		}
		order.Filter = new(newFilter(f.State, f.Fields, f.Contains))
	}
	job, err := q.Act(r.Context(), order)
	if err != nil {
		return err
	}
	w.Header().Set("Location", apiRoot+"/jobs/"+formatID(job.ID))
	return writeJSON(w, http.StatusAccepted, jobToJSON(job))
}

func (s *Server) getJob(w http.ResponseWriter, r *http.Request) error {
	job, err := s.engine.Job(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, jobToJSON(job))
}

func (s *Server) getMessage(w http.ResponseWriter, r *http.Request) error {
	m, err := s.engine.Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, messageToJSON(m))
}

// getBody sends a body as a download, so that no browser ever runs one as our page.
func (s *Server) getBody(w http.ResponseWriter, r *http.Request) error {
	version := cmp.Or(r.URL.Query().Get("version"), "received")
	if version != "received" && version != "final" {
		return invalid("the version is received or final, not %.64q", version)
	}
	id := chi.URLParam(r, "id")
	body, err := s.engine.Body(r.Context(), id, version == "final", 0)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="message-%s-%s"`, id, version))
	write(w, http.StatusOK, "application/octet-stream", body)
	return nil
}

func (s *Server) getSearch(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	limit, err := parseLimit(query.Get("limit"))
	if err != nil {
		return err
	}
	found, err := s.engine.Search(r.Context(), query.Get("q"), limit)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, object{"messages": each(found, summaryToJSON)})
}
