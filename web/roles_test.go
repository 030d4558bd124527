package web

import (
	"crypto/rand"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// tokenFor returns a bearer token of a user who has the role, and its name too.
func (s *site) tokenFor(r role) string {
	s.t.Helper()
	if secret, made := s.tokens.Load(r); made {
		return secret.(string)
	}
	// The user may be there from an earlier call. If there is none, making the token fails.
	_, _ = s.accounts.AddUser(s.t.Context(), engine.NewUser{Name: r.String(), Role: repository.Role(r.String())})
	_, secret, err := s.accounts.AddToken(s.t.Context(), r.String(), engine.NewToken{Name: rand.Text()})
	if err != nil {
		s.t.Fatal(err)
	}
	s.tokens.Store(r, secret)
	return secret
}

// as returns the headers of someone with the role, for pages and the API alike.
func (s *site) as(r role) headers { return headers{"Authorization": "Bearer " + s.tokenFor(r)} }
