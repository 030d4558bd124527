package http

import (
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

// Rehearse implements [devices.Rehearser]. It reads no certificate and fetches no token.
func (c SendConfig) Rehearse(env devices.Env, outside devices.Outside) (any, error) {
	s, err := newSender(c, env, httpcall.StandIn(outside))
	if err != nil {
		return nil, err
	}
	scheme, _, hasCredential := strings.Cut(s.staticCredential.header, " ")
	if hasCredential {
		s.staticCredential.header = scheme + " " + redact.Mask
	} else if c.Auth != nil && c.Auth.OAuth2 != nil {
		s.staticCredential.header = "Bearer " + redact.Mask
	}
	return s, nil
}
