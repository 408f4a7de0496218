package kvferry

// #include <kvferry.h>
import "C"

import (
	"context"
	"errors"
	"fmt"
)

// Code says why something failed: see docs/errors.md. A later library may add
// codes. A Code is an error, so errors.Is(err, kvferry.PeerLost) works.
type Code int32

// The codes of kvferry.h.
const (
	Cancelled         Code = C.KVF_CANCELLED
	Internal          Code = C.KVF_INTERNAL
	InvalidArgument   Code = C.KVF_INVALID_ARGUMENT
	DeadlineExceeded  Code = C.KVF_DEADLINE_EXCEEDED
	InvalidHandle     Code = C.KVF_INVALID_HANDLE
	IDReused          Code = C.KVF_ID_REUSED
	NotGranted        Code = C.KVF_NOT_GRANTED
	ResourceExhausted Code = C.KVF_RESOURCE_EXHAUSTED
	Mismatch          Code = C.KVF_MISMATCH
	Incomplete        Code = C.KVF_INCOMPLETE
	OutOfRange        Code = C.KVF_OUT_OF_RANGE
	Unsupported       Code = C.KVF_UNSUPPORTED
	DeviceError       Code = C.KVF_DEVICE_ERROR
	PeerLost          Code = C.KVF_PEER_LOST
	Corrupted         Code = C.KVF_CORRUPTED
	Unauthenticated   Code = C.KVF_UNAUTHENTICATED
	WrongVersion      Code = C.KVF_WRONG_VERSION
	Draining          Code = C.KVF_DRAINING
)

func (c Code) Error() string { return C.GoString(C.kvf_code_name(C.kvf_code(c))) }

// Is makes a deadline that the library saw first the same as the context's.
func (c Code) Is(target error) bool {
	return c == DeadlineExceeded && target == context.DeadlineExceeded
}

func failure(code Code, message string) error { return fmt.Errorf("%w: %s", code, message) }

type retryableError struct{ error }

func (e retryableError) Unwrap() error { return e.error }

// Retryable says whether a new attempt, under a new id and perhaps with another
// peer, may succeed where err's did not.
func Retryable(err error) bool { return errors.As(err, new(retryableError)) }

// check takes what a function of the library returned.
func check(raw *C.kvf_error) error {
	if raw == nil {
		return nil
	}
	defer C.kvf_error_free(raw)
	err := failure(Code(C.kvf_error_code(raw)), C.GoString(C.kvf_error_message(raw)))
	if errors.Is(err, ResourceExhausted) { // Any other refusal would only recur.
		return retryableError{err}
	}
	return err
}
