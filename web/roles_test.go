package web

// tokenFor returns a bearer token of a user who has the role, and its name too.
func (s *site) tokenFor(r role) string {
	token := "token-of-" + r.String()
	s.bearers.Store(token, person{Name: r.String(), Role: r})
	return token
}

// as returns the headers of someone with the role, for pages and the API alike.
func (s *site) as(r role) headers { return headers{"Authorization": "Bearer " + s.tokenFor(r)} }
