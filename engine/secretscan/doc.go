// Package secretscan finds secrets in messages that schema 7 stored, and marks those messages as restricted.
package secretscan
