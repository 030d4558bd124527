package web

import (
	"context"
	"fmt"
	"net/http"
)

type detailKey struct{}

// detail says, for the audit log, what a request is about beyond its path. It never holds a body or a secret.
func detail(r *http.Request, format string, args ...any) {
	if text, ok := r.Context().Value(detailKey{}).(*string); ok {
		*text = fmt.Sprintf(format, args...)
	}
}

// recorded notes who has used a route, unless action is empty.
func (s *Server) recorded(action string, serve handler) handler {
	if action == "" {
		return serve
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		text := new(string)
		err := serve(w, r.WithContext(context.WithValue(r.Context(), detailKey{}, text)))
		if err == nil {
			s.log.Debug("audit", "by", caller(r).Name, "action", action, "path", r.URL.Path, "detail", *text)
		}
		return err
	}
}

// audit records a view that a handler gives only sometimes. The handler calls
// it first, and shows nothing if it fails.
func (s *Server) audit(r *http.Request, action, detail string) error {
	s.log.Debug("audit", "by", caller(r).Name, "action", action, "path", r.URL.Path, "detail", detail)
	return r.Context().Err()
}
