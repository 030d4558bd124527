// Package access manages users, their sessions and tokens, and the audit log.
package access
