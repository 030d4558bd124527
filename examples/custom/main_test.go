package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
)

// TestMain lets a test run this binary as the custom Sluice.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_SLUICE") != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestContract(t *testing.T) {
	devicetest.CheckProcessor(t, signKind(), "key: sesame")
	devicetest.Refuse(t, signKind(), "meta: mac", `"key" is required`)
}

func TestSignature(t *testing.T) {
	// The second test case of RFC 4231.
	const want = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
	m := devices.NewMessage([]byte("what do ya want for nothing?"))
	result := devicetest.Open(t, signKind(), "key: Jefe").Process(t.Context(), m)
	if result != devices.Pass() || m.Meta["signature"] != devices.Text(want) {
		t.Errorf("got %+v and %v", result, m.Meta)
	}
}

func TestTheChannelIsValid(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts the binary")
	}
	validate := exec.CommandContext(t.Context(), os.Args[0], "validate", "signed.yaml")
	validate.Env = append(os.Environ(), "RUN_AS_SLUICE=1", "SIGNING_KEY=sesame")
	if output, err := validate.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func TestTheChannelPassesItsTests(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts the binary")
	}
	test := exec.CommandContext(t.Context(), os.Args[0], "test")
	test.Env = []string{"RUN_AS_SLUICE=1"}
	if output, err := test.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
