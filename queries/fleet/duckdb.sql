-- Makes a dataset's tables known to DuckDB. Run it in the dataset's folder.
create view recordings as from read_parquet('recordings/*/*/*.parquet', hive_partitioning = true, hive_types = {'host': varchar});
create view programs as from read_parquet('programs/*/*/*.parquet', hive_partitioning = true, hive_types = {'host': varchar});
create view costs as from read_parquet('costs/*/*/*.parquet', hive_partitioning = true, hive_types = {'host': varchar});
create view map_operations as from read_parquet('map_operations/*/*/*.parquet', hive_partitioning = true, hive_types = {'host': varchar});
