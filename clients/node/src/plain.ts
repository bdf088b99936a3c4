// Plain objects to and from the proto's messages, led by their descriptors.
import { inspect } from "node:util";
import protobuf from "protobufjs";
import { TuneryError } from "./errors.js";
import type { Value } from "./generated.js";

type Fields = Record<string, any>;

const MAX_DEPTH = 30;
const SCALARS: Record<string, [wanted: string, fits: (value: any) => boolean]> = {
  string: ["text", (value) => typeof value === "string"],
  bool: ["true or false", (value) => typeof value === "boolean"],
  bytes: ["bytes", (value) => value instanceof Uint8Array],
  double: ["a number", (value) => typeof value === "number"],
  int32: ["a whole number of 32 bits", (value) => typeof value === "number" && (value | 0) === value],
  int64: ["a whole number of 64 bits", isWhole],
};

/** Refuses an unknown key or a value of the wrong type, which protobufjs would drop or turn into another. */
export function toMessage(type: protobuf.Type, plain: unknown, path = ""): Fields {
  const message: Fields = {};
  for (const [key, value] of entries(plain, path)) {
    const field = type.fieldsArray.find(({ name }) => name === key);
    const at = path ? `${path}.${key}` : key;
    if (!field) throw new TuneryError("INVALID_ARGUMENT", `${at}: unknown key; choose from ${Object.keys(type.fields).join(", ")}`);
    if (value === undefined || value === null) continue;
    if (field.map) message[key] = mapValues(value, at, (item, name) => send(field, item, `${at}.${name}`));
    else if (field.repeated) message[key] = list(value, at).map((item, index) => send(field, item, `${at}[${index}]`));
    else message[key] = send(field, value, at);
  }
  return message;
}

export function toPlain(type: protobuf.Type, message: Fields): Fields {
  const plain: Fields = {};
  for (const field of type.fieldsArray) {
    const value = message[field.name];
    if (field.map) plain[field.name] = mapValues(value, "", (item) => receive(field, item));
    else if (field.repeated) plain[field.name] = value.map((item: unknown) => receive(field, item));
    else if (Object.hasOwn(message, field.name) || !(field.partOf || field.resolvedType)) plain[field.name] = receive(field, value);
  }
  return plain;
}

function send(field: protobuf.Field, value: any, path: string): unknown {
  const type = field.resolvedType;
  if (!type) {
    const [wanted, fits] = SCALARS[field.type]!;
    if (!fits(value)) throw unexpected(wanted, value, path);
    return field.type === "int64" ? String(value) : value;
  }
  if (type instanceof protobuf.Enum) {
    const words = wordsOf(type);
    for (const [number, word] of words) if (word === value) return number;
    throw unexpected(`one of ${[...words.values()].join(", ")}`, value, path);
  }
  switch (type.name) {
    case "Value":
      return sendValue(value, path, 0);
    case "ValueList":
      return sendValue(list(value, path), path, 0).list_value;
    case "ValueMap":
      return { values: mapValues(value, path, (item) => sendValue(item, path, 0)) };
    case "FieldMask":
      return toMessage(type, { paths: value }, path);
    case "Duration": {
      if (!Number.isFinite(value) || value < 0) throw unexpected("a number of seconds", value, path);
      const microseconds = Math.round(value * 1e6);
      return { seconds: Math.floor(microseconds / 1e6), nanos: (microseconds % 1e6) * 1e3 };
    }
  }
  return toMessage(type, value, path);
}

function receive(field: protobuf.Field, value: any): unknown {
  const type = field.resolvedType;
  if (!type) return field.type === "int64" ? whole(value) : field.type === "bytes" ? Buffer.from(value) : value;
  if (type instanceof protobuf.Enum) return wordsOf(type).get(value);
  switch (type.name) {
    case "Value":
      return receiveValue(value);
    case "ValueList":
      return value.values.map(receiveValue);
    case "ValueMap":
      return mapValues(value.values, "", receiveValue);
    case "Duration":
      return Number(whole(value.seconds)) + value.nanos / 1e9;
    case "Timestamp":
      return new Date(Number(whole(value.seconds)) * 1e3 + value.nanos / 1e6);
  }
  return toPlain(type, value);
}

function sendValue(value: unknown, path: string, depth: number): Fields {
  if (depth > MAX_DEPTH) throw new TuneryError("INVALID_ARGUMENT", `${path}: a value may be nested ${MAX_DEPTH} levels deep at most`);
  const inner = (item: unknown) => sendValue(item, path, depth + 1);
  if (value === null) return { null_value: 0 };
  if (typeof value === "boolean") return { bool_value: value };
  if (typeof value === "string") return { string_value: value };
  if (isWhole(value)) return { int_value: String(value) };
  if (Number.isFinite(value)) return { float_value: value };
  if (Array.isArray(value)) return { list_value: { values: value.map(inner) } };
  if (isMapping(value)) return { map_value: { values: mapValues(value, path, inner) } };
  throw unexpected("a JSON value", value, path);
}

function receiveValue(value: Fields): Value {
  switch (value.kind) {
    case undefined:
    case "null_value":
      return null;
    case "int_value":
      return whole(value.int_value);
    case "list_value":
      return value.list_value.values.map(receiveValue);
    case "map_value":
      return mapValues(value.map_value.values, "", receiveValue);
  }
  return value[value.kind];
}

/** `GOAL_MAXIMIZE` is `maximize`. The value 0 has no word. */
function wordsOf(type: protobuf.Enum): Map<number, string> {
  const start = type.valuesById[0]!.length - "UNSPECIFIED".length;
  const named = Object.entries(type.values).filter(([, number]) => number);
  return new Map(named.map(([name, number]) => [number, name.slice(start).toLowerCase()]));
}

function whole(long: object): number | bigint {
  const text = String(long);
  return Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
}

function isWhole(value: unknown): boolean {
  return typeof value === "bigint" ? BigInt.asIntN(64, value) === value : Number.isSafeInteger(value);
}

function isMapping(value: unknown): value is Fields {
  return Object.prototype.toString.call(value) === "[object Object]";
}

function entries(value: unknown, path: string): [string, any][] {
  if (!isMapping(value)) throw unexpected("an object", value, path);
  return Object.entries(value);
}

function list(value: unknown, path: string): unknown[] {
  if (!Array.isArray(value)) throw unexpected("an array", value, path);
  return value;
}

function mapValues<T>(value: unknown, path: string, convert: (item: any, key: string) => T): Record<string, T> {
  const sorted = entries(value, path).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(sorted.map(([key, item]) => [key, convert(item, key)]));
}

function unexpected(wanted: string, value: unknown, path: string): TuneryError {
  const found = inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 5 });
  return new TuneryError("INVALID_ARGUMENT", `${path || "the request"}: expected ${wanted}, but found ${found}`);
}
