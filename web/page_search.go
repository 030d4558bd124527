package web

import (
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/repository"
)

const searchLimit = 100

type searchPage struct {
	Term     string
	Messages []repository.Summary
	// Full says that there may be older matches.
	Full bool
	// Queues tell, after a miss, where the search looked.
	Queues []searchedQueue
}

type searchedQueue struct {
	Channel, Name string
	Fields        []string
}

func (s *Server) showSearch(w http.ResponseWriter, r *http.Request) (err error) {
	page := searchPage{Term: strings.TrimSpace(r.URL.Query().Get("q"))}
	if page.Term != "" {
		limit := min(searchLimit, s.engine.Options().MaxPage)
		if page.Messages, err = s.engine.Search(r.Context(), page.Term, limit); err != nil {
			return err
		}
		page.Full = len(page.Messages) == limit
	}
	if len(page.Messages) == 0 {
		channels, err := s.engine.Channels(r.Context())
		if err != nil {
			return err
		}
		for _, c := range channels {
			for _, d := range c.Devices {
				if d.Queue != nil {
					page.Queues = append(page.Queues, searchedQueue{c.Name, d.Name, d.Queue.Fields})
				}
			}
		}
	}
	return s.render(w, r, http.StatusOK, "search", page)
}
