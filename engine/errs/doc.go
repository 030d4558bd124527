// Package errs has the kinds of error that operations return. Each error's text is a sentence for the person who asked.
package errs
