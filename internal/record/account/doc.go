// Package account describes users, API tokens and audit entries as they are stored. It does no I/O.
package account
