// Package fragment has the pieces of SQL and the constants that several packages of the repository share.
package fragment
