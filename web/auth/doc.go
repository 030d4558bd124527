// Package auth has the parts of signing in that need no server: roles, the caller of a request,
// tokens, cookies, the codes of sign-in links, and the limit on failed attempts.
//
// It starts no goroutines. [Limiter], [Tickets] and [RecentSet] are safe for concurrent use.
// Each has one lock. The only nesting is that a Limiter uses its RecentSet under its own lock.
package auth
