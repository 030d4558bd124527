package route

import (
	"context"
	"fmt"
	"net/http"
)

type auditDetailKey struct{}

// WithAuditDetail returns a context under which [SetAuditDetail] writes to text.
func WithAuditDetail(ctx context.Context, text *string) context.Context {
	return context.WithValue(ctx, auditDetailKey{}, text)
}

// SetAuditDetail adds to the request's audit entry what its path does not say. Never pass it a body or a secret.
// It does nothing if the route is not audited.
func SetAuditDetail(r *http.Request, format string, args ...any) {
	if text, ok := r.Context().Value(auditDetailKey{}).(*string); ok {
		*text = fmt.Sprintf(format, args...)
	}
}
