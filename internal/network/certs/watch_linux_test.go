package certs_test

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"

	"github.com/sluice-engine/sluice/internal/testkit/certtest"
)

func TestAKeyFromAPipeIsReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cert := certtest.New(t)
		key, err := os.ReadFile(cert.KeyFile)
		must(t, err)
		reader, writer, err := os.Pipe()
		must(t, err)
		defer reader.Close()
		_, err = writer.Write(key)
		must(t, err)
		must(t, writer.Close())
		newServer(t, cert.File, fmt.Sprint("/dev/fd/", reader.Fd())).want(cert, "")
	})
}
