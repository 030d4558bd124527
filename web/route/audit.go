package route

import (
	"fmt"
	"net/http"

	"github.com/sluice-engine/sluice/engine/audit"
)

// SetAuditDetail adds to the request's audit entry what its path does not say. Never pass it a body or a secret.
// Write what a user typed as it is, without escapes, so that an erasure finds it.
func SetAuditDetail(r *http.Request, format string, args ...any) {
	audit.From(r.Context()).SetDetail(fmt.Sprintf(format, args...))
}
