// Package access stores users, their sessions and tokens, and the audit log.
package access
