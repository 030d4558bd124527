package auth

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/proxy"
)

// A Role says what a caller may do. Each role includes the roles before it.
type Role int

const (
	// Anyone is the role of a caller who has not signed in.
	Anyone Role = iota
	// Viewer sees keys and declared fields, and no other part of a message.
	Viewer
	// Operator also reads and changes messages, queues and channels.
	Operator
	// Administrator also manages users, reloads channels and reads the audit log.
	Administrator
)

// String returns the role's name, as the API spells it.
func (r Role) String() string { return [...]string{"anyone", "viewer", "operator", "administrator"}[r] }

// RoleOf converts the role of a stored user or token. An unknown role becomes [Anyone].
func RoleOf(stored account.Role) Role { return Role(slices.Index(account.Roles(), stored) + 1) }

// A Caller is the sender of a request. The zero value has not signed in.
type Caller struct {
	Name string
	Role Role
	// TokenName is the name of the user's API token, if the request had one.
	TokenName string
}

type callerKey struct{}

// WithCaller returns a context that carries the caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerFrom returns the caller that [WithCaller] stored, or the zero value.
func CallerFrom(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// CallerOf returns the caller of a request.
func CallerOf(r *http.Request) Caller { return CallerFrom(r.Context()) }

// ClientAddress returns the address that a trusted proxy reports, or else that of the connection.
func ClientAddress(r *http.Request) netip.Addr { return proxy.ClientOf(r).Address }
