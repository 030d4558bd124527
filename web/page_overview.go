package web

import "net/http"

func (s *Server) showOverview(w http.ResponseWriter, r *http.Request) error {
	channels, err := s.engine.Channels(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "overview", channels)
}
