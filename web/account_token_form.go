package web

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// repeatWindow is how long a form that is sent again counts as a double click.
const repeatWindow = 10 * time.Second

// recentTokens has the tokens that forms made within [repeatWindow]. After a double click, a browser shows only the
// second response, so that one needs the secret too.
type recentTokens struct {
	mu   sync.Mutex
	made map[auth.Fingerprint]tokenJSON
}

// once returns the token that was made for key, and calls add if there is none.
func (t *recentTokens) once(key auth.Fingerprint, add func() (tokenJSON, error)) (tokenJSON, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if token, ok := t.made[key]; ok {
		return token, nil
	}
	token, err := add()
	if err != nil {
		return token, err
	}
	if t.made == nil {
		t.made = map[auth.Fingerprint]tokenJSON{}
	}
	t.made[key] = token
	time.AfterFunc(repeatWindow, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.made, key)
	})
	return token, nil
}

// submitNewToken renders the page instead of redirecting, because the secret must never be in a URL.
func (s userServer) submitNewToken(w http.ResponseWriter, r *http.Request) error {
	form, err := route.ReadForm(w, r)
	if err != nil {
		return err
	}
	wanted := newTokenJSON{Name: form.Get("name"), Role: account.Role(form.Get("role")), ExpiresIn: form.Get("expires_in")}
	key := auth.Digest(fmt.Sprintf("%q", []string{auth.SessionCode(r), r.Header.Get("Authorization"), r.URL.Path, form.Encode()}))
	route.SetAuditDetail(r, "the form for %.100q of %.100s was sent twice", wanted.Name, targetUser(r))
	created, err := s.recentTokens.once(key, func() (tokenJSON, error) {
		// The second click cancels the first request, which must still finish.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), repeatWindow)
		defer cancel()
		route.SetAuditDetail(r, "%.100q of %.100s", wanted.Name, targetUser(r))
		return s.addToken(r.WithContext(ctx), wanted)
	})
	if err != nil {
		return err
	}
	return s.renderAccount(w, r, &created)
}
