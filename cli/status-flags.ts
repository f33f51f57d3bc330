export interface StatusFlags {
  inventory?: string;
  nodes?: string;
  failed?: boolean;
  passed?: boolean;
  expand?: boolean;
  follow?: boolean;
  json?: boolean;
}
