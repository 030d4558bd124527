package account

import "github.com/sluice-engine/sluice/internal/record"

// An AuditEntry says who did what.
type AuditEntry struct {
	record.LogPosition
	Actor, Token, Address, Action, Path, Detail, Outcome string
}

// An AuditFilter selects audit entries. An empty field matches all.
type AuditFilter struct {
	Actor, Action, Outcome string
	// About is text to find in the path, the detail or the address. Letter case is ignored.
	About string
}
