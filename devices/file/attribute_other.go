//go:build !linux && !darwin

package file

import (
	"errors"
	"os"
)

func attribute(string, string) string             { return "" }
func setAttribute(*os.File, string, string) error { return errors.ErrUnsupported }
func removeAttribute(*os.File, string) error      { return errors.ErrUnsupported }
