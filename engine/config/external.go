package config

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/sluice-engine/sluice/devices"
)

const minExternalToken = 16

// ExternalAccess lets another server's remote-send feed a queue.
type ExternalAccess struct {
	Token devices.Secret `yaml:"token" required:"true" doc:"At least 16 characters. It can add messages to this queue, and do nothing else. It must differ from SLUICE_ADMIN_TOKEN."`
}

// Secret returns the token as it appears in a header, or "" if a is nil.
func (a *ExternalAccess) Secret() string {
	if a == nil {
		return ""
	}
	return strings.TrimSpace(string(a.Token))
}

// Validate implements [devices.Validator].
func (a *ExternalAccess) Validate() []devices.Problem {
	token := a.Secret()
	valid := len(token) >= minExternalToken && !strings.ContainsFunc(token, unicode.IsControl)
	text := fmt.Sprintf("must be one line of at least %d characters; make one with openssl rand -hex 32", minExternalToken)
	return require(valid, text, "token")
}
